/* What the agent's own cgroup, and those above it, allow. In v1, v2 or hybrid hierarchies. */
#pragma once

#include <stdint.h>

struct own_cgroup {
	uint64_t memory_bytes; /* less what its other processes hold; UINT64_MAX for no limit */
	uint64_t cpu_ppm;      /* of one CPU; UINT64_MAX for no limit */
};

/*
 * @proc_self is a folder with the files "cgroup" and "mountinfo". What cannot be read is no limit.
 */
struct own_cgroup own_cgroup_read(const char *proc_self);
