/* Reads the names of a batch of generated frames from their process. It can block. */
#pragma once

#include "runtimes/jit_module.h"

struct naming {
	struct code_frame frame;
	uint64_t pc, thread;
	/* The results. The names are new, and not yet shared. */
	enum jit_verdict verdict;
	struct code_name *name;
	struct code_name *function; /* its outermost call, with no line */
	struct il_place place;
};

/* A name counts only if the frame's check value holds both before and after it is read. */
void naming_run(struct naming *batch, size_t count, const struct jit_module *module, void *state,
		struct assemblies *assemblies, struct target_reader *r);
