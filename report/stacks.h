/* Distinct stacks of functions, each with a value for one side of a comparison, or for both. */
#pragma once

#include "config/query.h"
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

struct function_change {
	struct amounts self, total;
};

/* All zeroes is an empty one. */
struct stacks {
	struct frames frames;
	struct interner ids; /* the frames of each, from the root */
	VEC(struct amounts) amounts;
	enum query_counts counts;
	bool is_sampled;   /* some of the values have noise */
	uint32_t *renamed; /* optional, by frame: the frame that stacks_add() puts in its place */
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
/* Forgets the stacks, and keeps the table of frames. */
void stacks_clear(struct stacks *stacks);
void stacks_fini(struct stacks *stacks);

void amounts_add(struct amounts *sum, const struct amounts *more);
double amounts_change(const struct amounts *amounts);

/* Whether only @side has any of it. */
static inline bool amounts_only_on(const struct amounts *amounts, enum side side)
{
	return amounts->value[side] && !amounts->value[!side];
}

/* Whether two positive values are near enough to be the cost of the same work. */
static inline bool values_are_comparable(double a, double b)
{
	return a > 0 && b > 0 && a <= 2 * b && b <= 2 * a;
}

#define NOISE_DEVIATIONS 3

/* Whether two runs of the same code could well differ by as much. */
bool amounts_within_noise(const struct amounts *amounts);

static inline void cleanup_stacks(struct stacks *stacks)
{
	stacks_fini(stacks);
}
