/* The sampled allocations that are still in use: reading the kernel's table at a window's end. */
#pragma once

#include "bpf/abi/heap.h"
#include "capture/window.h"

struct live_snapshot {
	VEC(struct live_key) keys;
	VEC(struct live_block) blocks; /* one for each key */
};

struct live {
	int map_fd;
	__s64 *nr_entries; /* in the kernel's table */
	const struct heap_budget *budgets;
	struct processes *processes;
	bool peaks;	    /* report each heap at its largest, rather than as it is */
	struct map traces;  /* by hash: those of earlier windows whose blocks were still in use */
	uint64_t nr_blocks; /* at the last window's end */
};

void live_fini(struct live *live);
void live_snapshot_take(const struct live *live, struct live_snapshot *snapshot);
void live_snapshot_fini(struct live_snapshot *snapshot);
/*
 * Adds the in-use rows to @window, whose tallies must have their traces. The blocks of a process
 * that has gone are reported this once, and then deleted. Call it for windows in order.
 */
void live_add_rows(struct live *live, const struct live_snapshot *snapshot, struct window *window);
