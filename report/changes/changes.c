/*
 * Looks for steps in each trend's total and in the shares of its main functions. The clearest step
 * is taken first, and the others are judged again without the points beyond it.
 */
#include "report/changes/track.h"

#include <math.h>

#include "base/clock.h"
#include "base/units.h"

#define MAX_FUNCTIONS 24
#define LEAST_SHARE_CHANGE 0.02
#define LEAST_GROWTH 0.2 /* of the mean heap */
/* A trend that goes up and down alike this many times is following its routine. */
#define ROUTINE_REPEATS 4
/* An explanation rests on at least this many points a side, where there are that many. */
#define EXPLAINING_POINTS 30

/* Smaller shifts matter to nobody on call. */
static const double least_changes[NR_DIGEST_MEASURES] = {
	[DIGEST_CPU] = 0.02 * NS_PER_SEC,
	[DIGEST_ALLOCATED] = MIB / 4.0,
	[DIGEST_IN_USE] = 4.0 * MIB,
	[DIGEST_WAITS] = 0.05 * NS_PER_SEC,
	[DIGEST_FAULTS] = 500,
};

struct search {
	struct track track;
	VEC(struct steps_series) series; /* the total comes first */
	struct steps taken;		 /* in order */
};

static void cleanup_search(struct search *s)
{
	vec_for_each(series, &s->series)
		steps_fini(series);
	vec_fini(&s->series);
	vec_fini(&s->track.points);
	vec_fini(&s->taken);
}

static double seconds_of(const struct track *track, const struct trend_point *point)
{
	return (double)MAX(track->trends->windows.items[point->window].entry.duration_ns, 1) /
	       NS_PER_SEC;
}

/* A service with no CPU samples was idle. One with no heap profile may only be unwatched. */
static void lay_out(struct track *track)
{
	const struct trend *trend = track->trend;
	bool absent_is_zero = digest_measures[trend->measure].kind != PROFILE_MEMORY;
	size_t next = 0;

	for (uint32_t window = 0; window < track->trends->windows.len; window++) {
		struct trend_point point = { window };

		while (next < trend->points.len && trend->points.items[next].window == window)
			point = trend->points.items[next++];
		if (point.grain ||
		    (absent_is_zero &&
		     (track->trends->windows.items[window].measures & 1U << trend->measure)))
			vec_push(&track->points,
				 (struct track_point){ point, trend->measure == DIGEST_IN_USE ?
								      1 :
								      seconds_of(track, &point) });
	}
}

static struct steps_series *new_series(struct search *s, enum steps_kind kind, double least)
{
	vec_push(&s->series, (struct steps_series){});
	steps_init(&s->series.items[s->series.len - 1], kind, s->track.points.len, least);
	return &s->series.items[s->series.len - 1];
}

static void add_growth(struct search *s)
{
	const struct track_point *points = s->track.points.items;
	double mean = steps_mean(s->series.items, 0, s->track.points.len);
	struct steps_series *series = new_series(
		s, STEPS_GROWTH, fmax(least_changes[DIGEST_IN_USE], LEAST_GROWTH * mean));

	steps_add(series, 0, 0, 0);
	for (size_t i = 1; i < s->track.points.len; i++)
		steps_add(series, points[i].of.total - points[i - 1].of.total,
			  seconds_of(&s->track, &points[i].of), points[i].of.grain);
}

static int heaviest_first(const void *a, const void *b)
{
	return COMPARE(((const struct trend_part *)b)->value,
		       ((const struct trend_part *)a)->value);
}

/* Maps each of the heaviest functions to the index of a new series. */
static void choose_functions(struct search *s, struct map *chosen)
{
	AUTO(map) struct map sums = {};
	VEC(struct trend_part) ranked = {};

	vec_for_each(part, &s->track.trend->parts)
		map_put_num(
			&sums, part->function,
			(map_get_num(&sums, part->function) + (uint64_t)fmin(part->value, 0x1p62)) ?:
				1);
	map_for_each(slot, &sums)
		vec_push(&ranked, (struct trend_part){ (uint32_t)slot->key, (float)slot->num });
	vec_sort(&ranked, heaviest_first);
	for (size_t i = 0; i < MIN(ranked.len, MAX_FUNCTIONS); i++) {
		map_put_num(chosen, ranked.items[i].function, s->series.len);
		new_series(s, STEPS_SHARE, LEAST_SHARE_CHANGE);
	}
	vec_fini(&ranked);
}

static void add_shares(struct search *s)
{
	AUTO(map) struct map chosen = {};

	choose_functions(s, &chosen);
	vec_for_each(point, &s->track.points) {
		double values[1 + MAX_FUNCTIONS] = {};

		for (size_t i = 0; i < point->of.nr_parts; i++) {
			struct trend_part part =
				s->track.trend->parts.items[point->of.first_part + i];

			values[map_get_num(&chosen, part.function)] += part.value;
		}
		for (size_t i = 1; i < s->series.len; i++)
			steps_add(&s->series.items[i], values[i], point->of.total, point->of.grain);
	}
}

static int clearest_first(const void *a, const void *b)
{
	return COMPARE(((const struct step *)b)->score, ((const struct step *)a)->score);
}

/* A share of next to nothing is of no interest, however sure. */
static bool matters(const struct search *s, const struct step *step)
{
	double total = fmin(steps_mean(s->series.items, step->first, step->at),
			    steps_mean(s->series.items, step->at, step->end));

	return s->series.items[step->series].kind != STEPS_SHARE ||
	       total >= 2 * least_changes[s->track.trend->measure];
}

static void consider(struct search *s, struct step step)
{
	struct steps *taken = &s->taken;
	size_t next = 0;

	while (next < taken->len && taken->items[next].at <= step.at)
		next++;

	size_t first = next ? taken->items[next - 1].at : 0;
	size_t end = next < taken->len ? taken->items[next].at : s->track.points.len;

	/* The windows on either side of a step may each hold some of both levels. */
	steps_settle(&s->series.items[step.series], &step, first + (next > 0),
		     end - (next < taken->len));
	if (!step.score || !matters(s, &step))
		return;
	vec_reserve(taken, 1);
	memmove(taken->items + next + 1, taken->items + next, (taken->len++ - next) * sizeof(step));
	taken->items[next] = step;
}

static void find_steps(struct search *s)
{
	AUTO(steps) struct steps found = {};

	for (size_t i = 0; i < s->series.len; i++)
		steps_scan(&s->series.items[i], i, &found);
	vec_sort(&found, clearest_first);
	vec_for_each(step, &found)
		consider(s, *step);
}

static void explain_steps(const struct search *s, struct changes *out)
{
	for (size_t i = 0; i < s->taken.len; i++) {
		struct step step = s->taken.items[i];
		enum steps_kind kind = s->series.items[step.series].kind;
		size_t first = i ? s->taken.items[i - 1].at : 0;
		size_t end = i + 1 < s->taken.len ? s->taken.items[i + 1].at : s->track.points.len;
		struct change change;

		step.first = MAX(first, MIN(step.first, step.at - MIN(step.at, EXPLAINING_POINTS)));
		step.end = kind == STEPS_GROWTH ?
				   end :
				   MIN(end, MAX(step.end, step.at + EXPLAINING_POINTS));
		if (track_explain(&s->track, &step, kind, &change))
			vec_push(out, change);
	}
}

/* The size of the shift in the function that is named. */
static double shift_of(const struct change *change)
{
	return change->level[AFTER] * change->share[AFTER] -
	       change->level[BEFORE] * change->share[BEFORE];
}

static bool is_routine(const struct change *change, const struct changes *all)
{
	size_t alike = 0, opposite = 0;

	if (strcmp(change->version[BEFORE], change->version[AFTER]) != 0 &&
	    *change->version[BEFORE] && *change->version[AFTER])
		return false;
	vec_for_each(other, all) {
		bool is_as_large = fabs(shift_of(other)) >= fabs(shift_of(change)) / 2;
		bool is_same_way = (shift_of(other) > 0) == (shift_of(change) > 0);

		alike += is_as_large && is_same_way && other->function == change->function;
		opposite += is_as_large && !is_same_way;
	}
	return alike >= ROUTINE_REPEATS && opposite + 1 >= ROUTINE_REPEATS;
}

static void search_trend(const struct trends *trends, const struct trend *trend,
			 struct changes *out)
{
	AUTO(search) struct search s = { { trends, trend } };
	AUTO(changes) struct changes found = {};
	bool is_level = trend->measure == DIGEST_IN_USE;
	double peak = 0;

	vec_for_each(point, &trend->points)
		peak = fmax(peak, point->total / (is_level ? 1 : seconds_of(&s.track, point)));
	if (peak < least_changes[trend->measure])
		return;
	lay_out(&s.track);

	struct steps_series *total =
		new_series(&s, is_level ? STEPS_LEVEL : STEPS_RATE, least_changes[trend->measure]);

	vec_for_each(point, &s.track.points)
		steps_add(total, point->of.total, point->weight, point->of.grain);
	if (is_level)
		add_growth(&s);
	else
		add_shares(&s);
	find_steps(&s);
	explain_steps(&s, &found);
	vec_for_each(change, &found)
		if (!is_routine(change, &found))
			vec_push(out, *change);
}

static int earliest_first(const void *a, const void *b)
{
	const struct change *x = a, *y = b;

	return COMPARE(x->time_ns, y->time_ns)	      ?:
		       strcmp(x->service, y->service) ?:
							COMPARE(x->measure, y->measure);
}

void changes_find(const struct trends *trends, unsigned int measures, struct changes *out)
{
	vec_for_each(trend, &trends->all)
		if (measures & 1U << trend->measure)
			search_trend(trends, trend, out);
	vec_sort(out, earliest_first);
}
