/*
 * Finds steps in a noisy series: moments at which its level changes and stays changed.
 *
 * The series is a ratio, such as CPU time over wall time, or a function's time over its service's.
 * At each boundary, the ratio over some points before is compared with that over as many after, for
 * spans of 3 points, 6, 12 and so on. The difference must be large, and many times its noise. The
 * noise is the greatest of five estimates, each of which rules out one kind of false step:
 *
 *  - that of sampling, for a short series that looks smooth by chance;
 *  - the scatter of the points on each side, for a single spike;
 *  - the scatter of each side's thirds, for a ramp or a slow wave;
 *  - the usual difference between neighbouring points, for a load that is uneven;
 *  - the usual difference between such spans elsewhere, for a load that wanders.
 */
#pragma once

#include "base/vec.h"

enum steps_kind {
	STEPS_RATE,   /* amounts over seconds */
	STEPS_LEVEL,  /* snapshots over ones; the same samples are in one snapshot after another */
	STEPS_SHARE,  /* parts over wholes */
	STEPS_GROWTH, /* differences of snapshots over seconds; only a rise to above zero counts */
};

struct steps_series {
	enum steps_kind kind;
	size_t len;
	double least; /* the smallest difference that matters; for growth, summed over its span */
	struct steps_sum *sums;
	double *wander; /* by span, worked out on first use */
};

struct step {
	size_t first, at, end; /* the points before are [first, at), and those after [at, end) */
	double before, after;
	double score;  /* the difference over its noise; 0 if it is no step */
	size_t series; /* the caller's to set */
};

struct steps {
	struct step *items;
	size_t len, cap;
};

/* Room for @most points. */
void steps_init(struct steps_series *series, enum steps_kind kind, size_t most, double least);
/* Adds the point @amount / @weight. One sample of @amount stands for @grain. */
void steps_add(struct steps_series *series, double amount, double weight, double grain);
void steps_fini(struct steps_series *series);

/* Appends each boundary and span that looks like a step. One true step gives many. */
void steps_scan(struct steps_series *series, size_t number, struct steps *out);
/* Moves @step to its likeliest boundary within [@first, @end), and judges it again there. */
void steps_settle(struct steps_series *series, struct step *step, size_t first, size_t end);
/* The ratio over the points [@first, @end). */
double steps_mean(const struct steps_series *series, size_t first, size_t end);

static inline void cleanup_steps(struct steps *steps)
{
	vec_fini(steps);
}
