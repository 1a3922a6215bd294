/* Distinct stacks of functions, each with a value for one side of a comparison, or for both. */
#pragma once

#include "profile/frames.h"
#include "report/dataset.h"

enum side {
	BEFORE, /* the only one, where there is no comparison */
	AFTER,
	NR_SIDES,
};

struct amounts {
	double value[NR_SIDES];
	double variance; /* from sampling, of the difference between the two */
};

/* All zeroes is an empty one. */
struct stacks {
	struct frames frames;
	struct interner ids; /* the frames of each, from the root */
	VEC(struct amounts) amounts;
};

struct stack_view {
	const uint32_t *frames;
	size_t len;
};

static inline struct stack_view stacks_get(const struct stacks *stacks, size_t index)
{
	return (struct stack_view){ interner_get(&stacks->ids, (uint32_t)index),
				    interner_len(&stacks->ids, (uint32_t)index) /
					    sizeof(uint32_t) };
}

/* Adds each value of @measure, times @scale. */
void stacks_add(struct stacks *stacks, struct measure measure, enum side side, double scale);
void stacks_fini(struct stacks *stacks);

void amounts_add(struct amounts *sum, const struct amounts *more);
static inline double amounts_change(const struct amounts *amounts)
{
	return amounts->value[AFTER] - amounts->value[BEFORE];
}

#define NOISE_DEVIATIONS 3

/* Whether two runs of the same code could well differ by as much. */
bool amounts_within_noise(const struct amounts *amounts);

static inline void cleanup_stacks(struct stacks *stacks)
{
	stacks_fini(stacks);
}
