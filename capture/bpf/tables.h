/*
 * The kernel's copy of the mappings of hot processes. Anything missing only costs a copied stack.
 */
#pragma once

#include "capture/bpf/programs.h"
#include "process/processes.h"

struct tables {
	const struct walk_maps *maps;
	uint64_t last_generation;
	uint32_t next_victim;
	bool hears_late; /* process events are read only now and then */
};

/*
 * Makes sure that the kernel knows @process and its @span, if both are current. The mappings must
 * be up to date as of @as_of_ns.
 */
void tables_need(struct tables *tables, const struct process *process, const struct span *span,
		 uint64_t as_of_ns);
/* Drops the table of @process if that was made before its runtime could be read. */
void tables_forget_stale(struct tables *tables, const struct process *process);
void tables_process_changed(struct tables *tables, const struct process *process,
			    enum process_change change);
