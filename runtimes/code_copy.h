/* Steps generated frames in a copy of a stack. It reads the live process too, so it can block. */
#pragma once

#include "base/vec.h"
#include "runtimes/jit_module.h"

struct code_copy {
	struct cursor cursor; /* in generated code */
	uint64_t stack_addr;
	struct bytes stack;
	bool is_in_file; /* the cursor is in the runtime's file */
	bool is_caller;	 /* of a generated frame */
	bool is_stopped; /* the process has not run since the copy was made */
	size_t nr_user;	 /* how many frames the stack has; a wrong turn takes some back */
	__u64 state[CODE_STATE_WORDS]; /* the walker's; all zeroes for a stack's first step */

	/* The results. */
	VEC(uint64_t) pcs; /* to follow the frames that the stack had */
	VEC(struct code_frame) frames;
	enum stack_end end; /* STACK_COPIED if the walk goes on from the cursor */
};

/* Goes on for as long as the walker knows that the next frame is its own. */
void code_copy_step(struct code_copy *copy, enum code_walker walker,
		    const struct jit_target *target, struct target_reader *r);
void code_copy_fini(struct code_copy *copy);
