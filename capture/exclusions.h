/*
 * The cgroups and processes whose samples the kernel drops. It is a cache: a sample that gets past
 * it is dropped in user space, which puts its key back.
 */
#pragma once

#include "capture/probes.h"

/* @key comes from exclusion_of_cgroup() or exclusion_of_process(). */
void exclusions_add(struct probes *probes, uint64_t key);
void exclusions_clear(struct probes *probes);
