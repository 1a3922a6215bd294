/*
 * An aside is a sample that goes into no profile of its own: the stack that ended a wait, or that
 * of a dying process. This module names such stacks, in a profile that serves only to hold them.
 */
#pragma once

#include "agent/convert.h"

struct aside {
	const struct tally *tally; /* must outlive it */
	bool is_bare;		   /* it gets labels, but no stack */
	bool is_wanted;		   /* its process is one to be profiled */
	struct labels labels;	   /* its process's */
	VEC(uint32_t) stack;	   /* locations, leaf first */
};

/* All zeroes is an empty one. */
struct asides {
	VEC(struct aside) all;
	struct profile *names; /* has the locations, once asides_name() has run */
};

/* Fills in every stack and its labels. Call it once, while the dictionary is not in use. */
void asides_name(struct asides *asides, const struct convert_options *options);
/* The name of the frame at @nth in @aside's stack. */
const char *asides_frame_name(const struct asides *asides, const struct aside *aside, size_t nth);
void cleanup_asides(struct asides *asides);
