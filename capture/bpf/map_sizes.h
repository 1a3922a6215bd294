/* How large each BPF map is, for this many CPUs and within a limit. */
#pragma once

#include "capture/bpf/programs.h"

/* For @programs, which has its nr_cpus and is open but not loaded. Sets its map_bytes. */
void map_sizes_choose(struct programs *programs, const struct programs_options *options);
