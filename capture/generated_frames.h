/* A sample's generated frames, from the kernel's record or a copied stack to the trace's names. */
#pragma once

#include "capture/trace.h"
#include "runtimes/instance.h"

/* @user_frames are the @nr_user that the kernel walked. NULL if @stack is NULL. */
MUST_CHECK struct code_trace *generated_frames_new(const struct code_stack *stack,
						   const uint64_t *user_frames, size_t nr_user);
/* Adds what a worker has stepped to the sample's @user_frames, and updates @head. */
void generated_frames_take_step(struct code_trace *code, struct trace_head *head,
				uint64_t *user_frames);
/* Ends the stack ahead of a frame that its runtime says cannot be one. Accepts NULL for @code. */
void generated_frames_check(const struct code_trace *code, struct trace_head *head);
/*
 * Gives @trace the names that @code has, which may be NULL. False if the trace has generated frames
 * that were stepped by frame pointers, though the runtime's own walker is to be had.
 */
bool generated_frames_finish(const struct code_trace *code, struct trace *trace);
