/*
 * Keeps uprobes on the allocators of the chosen processes, and of no others. Attaching and
 * detaching happen on workers.
 */
#pragma once

#include "capture/capture.h"

struct heap;

/* With @follow_forks, a target's children become targets. */
MUST_CHECK int heap_new(struct capture *capture, struct workers *workers, bool follow_forks,
			struct heap **out, struct error *err);
/* Accepts NULL. Any probe that is left goes when the agent exits. */
void heap_free(struct heap *heap);

void heap_add_target(struct heap *heap, pid_t pid);
void heap_process_changed(struct heap *heap, struct process *process, enum process_change change);
/* Attaches to whatever has become ready. */
void heap_run(struct heap *heap);
/* Lets go of the targets that have exited. */
void heap_sweep(struct heap *heap);
/* Starts detaching from every target. */
void heap_stop(struct heap *heap);
/* True when every target's allocator is probed, or known not to be. */
bool heap_settled(const struct heap *heap);
/* Whether an allocator was found in the target @pid. */
bool heap_is_probed(const struct heap *heap, pid_t pid);
