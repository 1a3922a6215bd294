/* An interpreter's calls in a thread that is blocked, which BPF cannot read. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "runtimes/symbols.h"

struct remote_walk {
	struct runtime_table table; /* with WALKER_NONE, there is nothing to do */
	uint64_t thread_pointer, sp, cgroup, seed;
	/* The results. They hold only if the thread did not run in the meantime. */
	struct runtime_stack *stack; /* or NULL */
	struct bytes pieces;	     /* each is padded to a multiple of 8 bytes */
	uint8_t counters[NR_BPF_COUNTERS];
};

/* Reads the process's memory, so it can block. */
void remote_walk_run(struct remote_walk *walk);
void remote_walk_fini(struct remote_walk *walk);
