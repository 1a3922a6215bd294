#include "report/changes/steps.h"

#include <math.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define LEAST_BEFORE 3
#define LEAST_AFTER 2
#define SHORTEST_SPAN 3
#define NR_SPANS 9
#define STRIDES_PER_SPAN 6
#define NEIGHBOURS 30
/* A series needs this many spans for the wander between them to be known. */
#define SPANS_FOR_WANDER 10
#define LEAST_RATIO 1.2
#define LEAST_ODDS_RATIO 1.15
/* Pure noise gives a step in about one series of this many. */
#define SERIES_PER_FALSE_STEP 1e4
#define MEDIAN_TO_DEVIATION 1.4826

/* Of the points before an index. */
struct steps_sum {
	double amount, weight;
	double squares;	 /* amount * amount / weight */
	double variance; /* of the amounts, from sampling */
};

struct numbers {
	double *items;
	size_t len, cap;
};

static void cleanup_numbers(struct numbers *numbers)
{
	vec_fini(numbers);
}

void steps_init(struct steps_series *series, enum steps_kind kind, size_t most, double least)
{
	*series =
		(struct steps_series){ kind, 0, least, xmalloc((most + 1) * sizeof(*series->sums)),
				       xcalloc(NR_SPANS, sizeof(double)) };
	series->sums[0] = (struct steps_sum){};
}

void steps_add(struct steps_series *series, double amount, double weight, double grain)
{
	struct steps_sum sum = series->sums[series->len];

	series->sums[++series->len] =
		(struct steps_sum){ sum.amount + amount, sum.weight + weight,
				    sum.squares + (weight > 0 ? amount * amount / weight : 0),
				    sum.variance + fabs(amount) * grain };
}

void steps_fini(struct steps_series *series)
{
	free(TAKE(series->sums));
	free(TAKE(series->wander));
}

static struct steps_sum sum_of(const struct steps_series *series, size_t first, size_t end)
{
	const struct steps_sum *a = &series->sums[first], *b = &series->sums[end];

	return (struct steps_sum){ b->amount - a->amount, b->weight - a->weight,
				   b->squares - a->squares, b->variance - a->variance };
}

double steps_mean(const struct steps_series *series, size_t first, size_t end)
{
	struct steps_sum sum = sum_of(series, first, end);

	return sum.weight > 0 ? sum.amount / sum.weight : 0;
}

/* The weighted sum of squares about the mean. */
static double scatter_of(struct steps_sum sum)
{
	return fmax(sum.squares - sum.amount * sum.amount / sum.weight, 0);
}

static double scatter_of_thirds(const struct steps_series *series, size_t first, size_t end)
{
	struct steps_sum whole = sum_of(series, first, end);

	whole.squares = 0;
	for (size_t i = 0; i < 3; i++) {
		struct steps_sum third = sum_of(series, first + (end - first) * i / 3,
						first + (end - first) * (i + 1) / 3);

		whole.squares += third.weight > 0 ? third.amount * third.amount / third.weight : 0;
	}
	return scatter_of(whole);
}

/* The variance of a difference between the two sides is this times that of a point of weight 1. */
static double spread_of(struct steps_sum before, struct steps_sum after)
{
	return 1 / before.weight + 1 / after.weight;
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* The variance of a point of weight 1, going by the usual difference between spans of @span. */
static double usual_variance(const struct steps_series *series, size_t first, size_t end,
			     size_t span)
{
	AUTO(numbers) struct numbers sizes = {};

	for (size_t at = first + span; at + span <= end; at += MAX(span / 2, 1)) {
		struct steps_sum a = sum_of(series, at - span, at),
				 b = sum_of(series, at, at + span);

		if (a.weight > 0 && b.weight > 0)
			vec_push(&sizes, fabs(b.amount / b.weight - a.amount / a.weight) /
						 sqrt(spread_of(a, b)));
	}
	vec_sort(&sizes, compare_numbers);
	return sizes.len ? pow(MEDIAN_TO_DEVIATION * sizes.items[sizes.len / 2], 2) : 0;
}

static double wander_of(struct steps_series *series, const struct step *step)
{
	size_t nth = 0, longer = MAX(step->at - step->first, step->end - step->at);

	while (nth + 1 < NR_SPANS && (size_t)SHORTEST_SPAN << (nth + 1) <= longer)
		nth++;
	while (nth && ((size_t)SHORTEST_SPAN << nth) * SPANS_FOR_WANDER > series->len)
		nth--;
	if ((size_t)SHORTEST_SPAN * SPANS_FOR_WANDER > series->len)
		return 0;
	if (!series->wander[nth])
		series->wander[nth] =
			usual_variance(series, 0, series->len, (size_t)SHORTEST_SPAN << nth) ?: -1;
	return series->wander[nth];
}

static bool is_large(const struct steps_series *series, const struct step *step, double weight)
{
	double low = MIN(step->before, step->after), high = MAX(step->before, step->after);

	if (series->kind == STEPS_GROWTH)
		return step->after > 2 * fabs(step->before) &&
		       (step->after - step->before) * weight >= series->least;
	if (high - low < series->least)
		return false;
	if (series->kind == STEPS_SHARE)
		return high * (1 - low) >= LEAST_ODDS_RATIO * low * (1 - high);
	return high >= LEAST_RATIO * low;
}

static double sampling_variance(const struct steps_series *series, struct steps_sum before,
				struct steps_sum after)
{
	double weight = before.weight + after.weight;
	double each = (before.variance + after.variance) / weight;

	if (series->kind == STEPS_LEVEL)
		return 2 * each;
	if (series->kind == STEPS_SHARE)
		each *= 1 - (before.amount + after.amount) / weight;
	return each * spread_of(before, after);
}

/* The cheap estimates of noise come first, since nearly every boundary fails on those. */
static void judge(struct steps_series *series, struct step *step, double least_score)
{
	struct steps_sum before = sum_of(series, step->first, step->at);
	struct steps_sum after = sum_of(series, step->at, step->end);
	size_t nr_before = step->at - step->first, nr_after = step->end - step->at;

	step->score = 0;
	if (nr_before < LEAST_BEFORE || nr_after < LEAST_AFTER || before.weight <= 0 ||
	    after.weight <= 0)
		return;
	step->before = before.amount / before.weight;
	step->after = after.amount / after.weight;
	/* A program that ends just before the range does has not changed. */
	if (!is_large(series, step, after.weight) ||
	    (nr_after < LEAST_BEFORE && !steps_mean(series, step->end - 1, step->end)))
		return;

	double most = pow((step->after - step->before) / least_score, 2);
	double spread = spread_of(before, after);
	double variance = fmax(sampling_variance(series, before, after),
			       spread * (scatter_of(before) + scatter_of(after)) /
				       (double)(nr_before + nr_after - 2));

	if (variance > most)
		return;
	variance = fmax(variance, spread *
					  (scatter_of_thirds(series, step->first, step->at) +
					   scatter_of_thirds(series, step->at, step->end)) /
					  4);
	if (variance <= most)
		variance = fmax(variance, spread * wander_of(series, step));
	if (variance <= most)
		variance =
			fmax(variance,
			     spread * usual_variance(series, step->at - MIN(step->at, NEIGHBOURS),
						     MIN(step->at + NEIGHBOURS, series->len), 1));
	if (variance <= most)
		step->score = fabs(step->after - step->before) / sqrt(fmax(variance, most * 1e-12));
}

/* A longer series has more boundaries at which noise can look like a step. */
static double least_score_of(const struct steps_series *series)
{
	return sqrt(2 * log((double)series->len * SERIES_PER_FALSE_STEP));
}

void steps_scan(struct steps_series *series, size_t number, struct steps *out)
{
	double least_score = least_score_of(series);

	for (size_t nth = 0, span = SHORTEST_SPAN; nth < NR_SPANS && span < 2 * series->len;
	     nth++, span *= 2) {
		size_t stride = MAX(MIN(span, series->len / 8) / STRIDES_PER_SPAN, 1);

		for (size_t at = LEAST_BEFORE; at < series->len; at += stride) {
			struct step step = { at - MIN(at, span), at, MIN(at + span, series->len),
					     .series = number };

			judge(series, &step, least_score);
			if (step.score)
				vec_push(out, step);
		}
	}
}

void steps_settle(struct steps_series *series, struct step *step, size_t first, size_t end)
{
	double best = 0;

	step->first = MAX(step->first, first);
	step->end = MIN(step->end, end);
	for (size_t at = step->first + 1; at < step->end; at++) {
		struct steps_sum a = sum_of(series, step->first, at),
				 b = sum_of(series, at, step->end);
		double fit = a.weight > 0 && b.weight > 0 ?
				     pow(b.amount / b.weight - a.amount / a.weight, 2) /
					     spread_of(a, b) :
				     0;

		if (fit > best) {
			best = fit;
			step->at = at;
		}
	}
	step->score = 0;
	if (best)
		judge(series, step, least_score_of(series));
}
