/*
 * Keeps one process's mappings from costing another its stacks. The processes that have more than
 * the usual number share one budget equally, so the largest give up theirs first.
 */
#include "process/table.h"

#include "base/cleanup.h"
#include "base/memory.h"

/* Enough for one process at the usual vm.max_map_count. */
#define SHARED_BYTES (UINT64_C(16) << 20)
#define BYTES_PER_MAPPING 256 /* with its span and a short path */

void processes_share_mappings(struct processes *processes)
{
	AUTO(map) struct map large = {}; /* forks share a space until one of them changes it */

	map_for_each(slot, &processes->latest) {
		const struct process *process = slot->ptr;
		struct space *space = process->space;

		if (space_nr_spans(space) >= USUAL_MAPPINGS || process->awaits_long_list)
			map_put(&large, (uintptr_t)space, space);
	}
	processes->most_mappings = USUAL_MAPPINGS + memory_share(SHARED_BYTES, SHARE_MAPPINGS) /
							    BYTES_PER_MAPPING / MAX(large.len, 1);
	map_for_each(slot, &large)
		processes->nr_dropped_mappings += space_thin(slot->ptr, processes->most_mappings);
}

void processes_ignore_others(struct processes *processes, const struct map *pids, uint64_t born_ns)
{
	map_for_each(slot, &processes->latest) {
		struct process *process = slot->ptr;

		if (process->born_ns < born_ns && space_nr_spans(process->space) &&
		    !map_get_num(pids, (uint64_t)process->pid))
			process_ignore(process);
	}
}
