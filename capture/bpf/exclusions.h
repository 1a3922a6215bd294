/*
 * The cgroups and processes whose samples the kernel drops. It is a cache: a sample that gets past
 * it is dropped in user space, which puts its key back.
 */
#pragma once

#include "capture/bpf/programs.h"

/* @key comes from exclusion_of_cgroup() or exclusion_of_process(). */
void exclusions_add(const struct sample_maps *maps, uint64_t key);
void exclusions_clear(const struct sample_maps *maps);
