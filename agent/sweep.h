/* No event tells of a cgroup that is made again, or of a process that is moved into one. */
#pragma once

#include "agent/targets.h"
#include "heap/heap.h"

/* Looks at what the targets hold now. @heap may be NULL. */
void sweep_targets(const struct config *config, const struct targets *targets,
		   struct capture *capture, struct heap *heap, bool has_heap_pods);
