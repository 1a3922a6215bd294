/* Tells the kernel which processes run an interpreter, and takes in what its walkers send. */
#pragma once

#include "capture/bpf/programs.h"
#include "capture/trace.h"
#include "runtimes/remote.h"

struct interpreters;

MUST_CHECK struct interpreters *interpreters_new(const struct programs *programs);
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
/* Frees the symbols that were kept only for traces since gone. Call it once a window. */
void interpreters_sweep(struct interpreters *interpreters);

/* Whether the process has been recognised. If so and @walk is not NULL, readies that to run. */
bool interpreters_plan_walk(const struct interpreters *interpreters, const struct process_key *key,
			    struct remote_walk *walk);
/*
 * Takes in the symbols of a walk that has run, and returns its stack as interpreters_claim() does.
 */
MUST_CHECK struct runtime_stack *interpreters_take_walk(struct interpreters *interpreters,
							struct remote_walk *walk);
