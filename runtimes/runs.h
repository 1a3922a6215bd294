/*
 * Places the calls of PHP, Ruby and Perl among the native frames.
 *
 * A run is the calls that one native frame of the interpreter's loop is running. C code that calls
 * back into the interpreter begins another. These interpreters mark the first call of each run, but
 * keep no address on the native stack, so runs and frames of the loop are matched by counting.
 *
 * The calls stand for the interpreter's own native frames between them, which are hidden. So the
 * count decides only where the frames of other files go. Inside the innermost call, the
 * interpreter's frames are shown if they have names.
 */
#pragma once

#include "bpf/abi/runtime.h"
#include "runtimes/roles.h"

struct symbol;

/* Some of a stack's native frames. All zeroes is an empty one. */
struct frame_set {
	uint64_t bits[MAX_USER_FRAMES / 64];
};

static inline bool frame_set_has(const struct frame_set *set, size_t nth)
{
	return set->bits[nth / 64] >> nth % 64 & 1;
}

/*
 * Places the anchors of a stack with RUNTIME_BY_RUN, or marks it as unsure. @resumes_within is the
 * module's. A native stack that stops at the first frame of a fiber is made whole.
 */
void runs_place(struct runtime_stack *stack, struct native_stack *native,
		unsigned int resumes_within, struct frame_set *hidden);
/*
 * For a stack whose anchors are placed: hides the handlers and compiled code that its loops call.
 */
void runs_hide_handlers(struct runtime_stack *stack, const struct native_stack *native,
			struct frame_set *hidden);
/*
 * A greenlet begins on top of whatever stack was there, and other greenlets then overwrite that. If
 * the outermost run was called by a coroutine library, hides what lies beyond, and makes the native
 * stack whole there. Call it before anchors are placed by code.
 */
void runs_end_at_coroutine(struct runtime_stack *stack, struct native_stack *native,
			   struct frame_set *hidden);
/* The line_at() of a module whose stacks have RUNTIME_BY_RUN. */
uint32_t runs_line_at(const struct symbol *symbol, int32_t position);
