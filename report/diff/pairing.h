/*
 * Finds the stacks of a diff that are another stack with a function inlined, or no longer inlined.
 * This is for the table of stacks alone: functions and graphs keep the values that were measured.
 */
#pragma once

#include "report/stacks.h"

struct pair {
	uint32_t from, to; /* stacks */
};

/* All zeroes is an empty one. */
struct pairing {
	/* By stack, with what each pair had before moved to its new stack. */
	struct amounts *amounts;
	VEC(struct pair) pairs;
};

/* @functions is by frame. */
void pairing_run(struct pairing *pairing, const struct stacks *stacks,
		 const struct function_change *functions);

static inline void cleanup_pairing(struct pairing *pairing)
{
	free(pairing->amounts);
	vec_fini(&pairing->pairs);
}
