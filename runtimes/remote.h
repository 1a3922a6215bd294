/* An interpreter's calls in a thread that is blocked, which BPF cannot read. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "runtimes/symbols.h"

#define REMOTE_CACHE_CELLS 512

/* Stands in for all of the walkers' maps, which is safe as each entry is checked before use. */
struct remote_cache {
	__u64 cells[REMOTE_CACHE_CELLS][2];
};

struct remote_walk {
	struct runtime_table table; /* with WALKER_NONE, there is nothing to do */
	uint64_t thread_pointer, sp, cgroup, seed;
	/* Optional. Share one only between walks whose pieces are all kept. */
	struct remote_cache *cache;
	/* The results. They hold only if the thread did not run in the meantime. */
	struct runtime_stack *stack; /* or NULL */
	struct bytes pieces;	     /* each is padded to a multiple of 8 bytes */
	uint8_t counters[NR_BPF_COUNTERS];
};

/* Reads the process's memory, so it can block. */
void remote_walk_run(struct remote_walk *walk);
/* Adds the symbols that the walk found. True if a new generation of them began. */
bool remote_walk_give_symbols(const struct remote_walk *walk, struct symbols *symbols);
void remote_walk_fini(struct remote_walk *walk);
