/* Tells the kernel where each process keeps the labels of its threads. */
#pragma once

#include "capture/bpf/programs.h"
#include "capture/trace.h"
#include "process/processes.h"

/* Call it for each new stack of an admitted process. It looks at the process's files at times. */
void label_sources_update(const struct walk_maps *maps, struct processes *processes,
			  const struct trace *trace);
void label_sources_forget(const struct walk_maps *maps, const struct process *process);
