/* How large each BPF map is, for this many CPUs and within a limit. */
#pragma once

#include "capture/probes.h"

/* For @probes, which has its nr_cpus and is open but not loaded. Sets its map_bytes. */
void map_sizes_choose(struct probes *probes, const struct probes_options *options);
