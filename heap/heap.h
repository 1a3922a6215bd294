/*
 * Keeps uprobes on the allocators of the chosen processes, and of no others. Attaching and
 * detaching happen on workers.
 */
#pragma once

#include "capture/capture.h"

struct heap;

enum heap_reason {
	HEAP_NAMED = 1 << 0,	 /* by its pid */
	HEAP_IN_TREE = 1 << 1,	 /* the command, or a descendant */
	HEAP_IN_CGROUP = 1 << 2, /* this lapses unless it is given again before each heap_sweep() */
};

struct heap_stats {
	uint64_t probed_late, unprobed;
};

MUST_CHECK int heap_new(struct capture *capture, struct workers *workers, struct heap **out,
			struct error *err);
/* Accepts NULL. Any probe that is left goes when the agent exits. */
void heap_free(struct heap *heap);

void heap_add_target(struct heap *heap, pid_t pid, enum heap_reason reason);
void heap_notice(struct heap *heap, const struct notice_record *notice);
void heap_process_changed(struct heap *heap, struct process *process, enum process_change change);
/* Attaches to whatever has become ready. */
void heap_run(struct heap *heap);
/* Lets go of the targets that have exited or left their cgroup. */
void heap_sweep(struct heap *heap);
/* Starts detaching from every target. */
void heap_stop(struct heap *heap);
/* True when every target's allocator is probed, or known not to be. */
bool heap_settled(const struct heap *heap);
/* Whether an allocator was found in the target @pid. */
bool heap_is_probed(const struct heap *heap, pid_t pid);
struct heap_stats heap_get_stats(const struct heap *heap);
