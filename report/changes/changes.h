/* The moments at which a service's use of a resource shifted, each with its explanation. */
#pragma once

#include "report/sheet.h"
#include "report/trends.h"

enum change_cause {
	CHANGE_STARTED,
	CHANGE_STOPPED,
	CHANGE_MORE_TRAFFIC, /* every function rose alike */
	CHANGE_LESS_TRAFFIC,
	CHANGE_FUNCTION_ROSE, /* against the others */
	CHANGE_FUNCTION_FELL,
	CHANGE_ROSE, /* one function is nearly all there is, so it may be traffic or code */
	CHANGE_FELL,
	CHANGE_GROWING, /* the heap in use began to climb */
	NR_CHANGE_CAUSES,
};

/* Its strings belong to the trends. Pairs are by enum side. */
struct change {
	const char *service;
	enum digest_measure measure;
	uint64_t since_ns, time_ns, until_ns; /* the ranges that were compared meet at time_ns */
	enum change_cause cause;
	double level[NR_SIDES]; /* for each second, except for what is in use */
	const char *function;	/* "" if none is known */
	double share[NR_SIDES]; /* the function's, of the level */
	const char *version[NR_SIDES];
};

struct changes {
	struct change *items;
	size_t len, cap;
};

/* Fills the empty @out, in order of time. @measures has a bit for each to look at. */
void changes_find(const struct trends *trends, unsigned int measures, struct changes *out);

#define CHANGES_USUAL_MEASURES (1U << DIGEST_CPU | 1U << DIGEST_ALLOCATED | 1U << DIGEST_IN_USE)

static inline void cleanup_changes(struct changes *changes)
{
	vec_fini(changes);
}
