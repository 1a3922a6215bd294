/* Tells the kernel which processes run an interpreter, and takes in what its walkers send. */
#pragma once

#include "capture/probes.h"
#include "capture/trace.h"

struct interpreters;

MUST_CHECK struct interpreters *interpreters_new(struct probes *probes);
void interpreters_free(struct interpreters *interpreters); /* accepts NULL */

/* Takes a RECORD_SYMBOL or a RECORD_RUNTIME_STACK, and ignores any other. */
void interpreters_take_record(struct interpreters *interpreters, const void *record, size_t size);
/* The stack that came ahead of @head, or NULL. The caller frees it. */
MUST_CHECK struct runtime_stack *interpreters_claim(struct interpreters *interpreters,
						    const struct trace_head *head);
/* Gives @trace the calls in @stack. With NULL, looks for an interpreter among its frames. */
void interpreters_finish(struct interpreters *interpreters, struct trace *trace,
			 struct runtime_stack *stack);
void interpreters_process_changed(struct interpreters *interpreters, const struct process *process,
				  enum process_change change);

static inline size_t runtime_stack_size(const struct runtime_stack *stack)
{
	return offsetof(struct runtime_stack, entries) +
	       stack->nr_entries * sizeof(*stack->entries);
}
