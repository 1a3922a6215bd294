/* Tells traffic from code, by how a shift divides among a service's functions. */
#include "report/changes/track.h"

#include <math.h>

#define NEARLY_ALL 0.9
#define NEARLY_NONE 0.02 /* of the level on the other side */
#define LEAST_TOTAL_RATIO 1.05
/* Of two functions that trade places, this names the one that rose, or that went with the total. */
#define TIE_BIAS 1.05
/* A greater change in all the others is not put down to one function's effect on traffic. */
#define MOST_KNOCK_ON 2.0

struct function_level {
	uint32_t function;
	double of[NR_SIDES];
};

struct levels {
	double total[NR_SIDES];
	double samples[NR_SIDES];
	VEC(struct function_level) functions;
	struct interner ids; /* gives each function its index */
};

static void cleanup_levels(struct levels *levels)
{
	vec_fini(&levels->functions);
	interner_fini(&levels->ids);
}

static struct function_level *level_of(struct levels *levels, uint32_t function)
{
	uint32_t id = interner_add(&levels->ids, &function, sizeof(function));

	if (id >= levels->functions.len)
		vec_push(&levels->functions, (struct function_level){ function });
	return &levels->functions.items[id];
}

static void add_side(struct levels *levels, const struct track *track, enum side side, size_t first,
		     size_t end)
{
	const struct track_point *points = track->points.items;
	double weight = 0;

	for (size_t i = first; i < end; i++)
		weight += points[i].weight;
	for (size_t i = first; i < end; i++) {
		const struct trend_point *point = &points[i].of;

		levels->total[side] += point->total / weight;
		levels->samples[side] += point->total / fmax(point->grain, 1);
		for (size_t nth = 0; nth < point->nr_parts; nth++) {
			struct trend_part part = track->trend->parts.items[point->first_part + nth];

			level_of(levels, part.function)->of[side] += part.value / weight;
		}
	}
}

static double share_of(const struct levels *levels, const struct function_level *it, enum side side)
{
	return levels->total[side] > 0 ? fmin(it->of[side] / levels->total[side], 1) : 0;
}

/* Each of these scores a function as the explanation. */
typedef double scorer(const struct levels *levels, const struct function_level *it);

static double direction_of(const struct levels *levels)
{
	return levels->total[AFTER] >= levels->total[BEFORE] ? 1 : -1;
}

static double own_change(const struct levels *levels, const struct function_level *it)
{
	return direction_of(levels) * (it->of[AFTER] - it->of[BEFORE]);
}

/* The factor by which the other functions changed, or 1 if there were none. */
static double pace_of_rest(const struct levels *levels, const struct function_level *it)
{
	double before = levels->total[BEFORE] - it->of[BEFORE];

	return before > 0 ? (levels->total[AFTER] - it->of[AFTER]) / before : 1;
}

/* How much further it went in the total's direction than if it had kept pace with the rest. */
static double lead_over_rest(const struct levels *levels, const struct function_level *it)
{
	return direction_of(levels) * (it->of[AFTER] - it->of[BEFORE] * pace_of_rest(levels, it));
}

static double excess_change(const struct levels *levels, const struct function_level *it)
{
	return own_change(levels, it) > 0 ?
		       fmin(own_change(levels, it), lead_over_rest(levels, it)) :
		       0;
}

/* The change in its share, against the noise of sampling. */
static double share_change(const struct levels *levels, const struct function_level *it)
{
	double before = share_of(levels, it, BEFORE), after = share_of(levels, it, AFTER);
	double mean = (before + after) / 2;

	return fabs(after - before) / sqrt(fmax(mean * (1 - mean), 1e-9));
}

static double share_change_risers_first(const struct levels *levels,
					const struct function_level *it)
{
	bool rose = share_of(levels, it, AFTER) > share_of(levels, it, BEFORE);

	return (rose ? TIE_BIAS : 1) * share_change(levels, it);
}

/* Slower code often serves fewer requests, so a function can rise while the total falls. */
static double contrary_change(const struct levels *levels, const struct function_level *it)
{
	double pace = pace_of_rest(levels, it);

	if (own_change(levels, it) >= 0 || pace > MOST_KNOCK_ON || pace < 1 / MOST_KNOCK_ON)
		return 0;
	return share_change(levels, it);
}

static struct function_level best_by(const struct levels *levels, scorer *score)
{
	struct function_level best = {};
	double most = 0;

	vec_for_each(it, &levels->functions) {
		if (score(levels, it) > most) {
			most = score(levels, it);
			best = *it;
		}
	}
	return best;
}

/* Whether another function appeared as @it vanished, or the reverse, at much the same cost. */
static bool is_renamed(const struct levels *levels, const struct function_level *it)
{
	enum side has = it->of[AFTER] > it->of[BEFORE] ? AFTER : BEFORE;

	vec_for_each(other, &levels->functions)
		if (it->of[!has] <= NEARLY_NONE * it->of[has] &&
		    other->of[has] <= NEARLY_NONE * other->of[!has] &&
		    fabs(it->of[has] - other->of[!has]) <= it->of[has] / 5)
			return true;
	return false;
}

static bool has_total_moved(const struct levels *levels)
{
	double low = fmin(levels->total[BEFORE], levels->total[AFTER]);
	double high = fmax(levels->total[BEFORE], levels->total[AFTER]);
	double noise =
		sqrt(1 / fmax(levels->samples[BEFORE], 1) + 1 / fmax(levels->samples[AFTER], 1));

	return high >= low * fmax(LEAST_TOTAL_RATIO, 1 + NOISE_DEVIATIONS * noise);
}

static bool has_level_moved(const struct levels *levels, const struct function_level *it)
{
	double variance = 0;

	for (enum side side = BEFORE; side < NR_SIDES; side++)
		variance += it->of[side] * levels->total[side] / fmax(levels->samples[side], 1);
	return fabs(own_change(levels, it)) > NOISE_DEVIATIONS * sqrt(variance);
}

/* Finds the function that left the others' pace, if that accounts for half the total's change. */
static bool find_stray(const struct levels *levels, struct function_level *stray)
{
	double least = fabs(levels->total[AFTER] - levels->total[BEFORE]) / 2;
	struct function_level leader = best_by(levels, excess_change);
	struct function_level contrary = best_by(levels, contrary_change);

	if (contrary_change(levels, &contrary) > TIE_BIAS * share_change(levels, &leader)) {
		*stray = contrary;
		return has_level_moved(levels, stray) && -lead_over_rest(levels, stray) >= least;
	}
	*stray = leader;
	return excess_change(levels, stray) >= least;
}

static enum change_cause find_cause(const struct levels *levels, enum steps_kind kind,
				    struct function_level *blamed)
{
	bool rose = direction_of(levels) > 0;
	struct function_level stray;

	*blamed = best_by(levels, own_change);
	if (kind == STEPS_GROWTH)
		return CHANGE_GROWING;
	if (levels->total[rose ? BEFORE : AFTER] == 0)
		return rose ? CHANGE_STARTED : CHANGE_STOPPED;
	/* A service that uses all the CPU that it can get shows slower code only in its shares. */
	if (kind == STEPS_SHARE && !has_total_moved(levels)) {
		*blamed = best_by(levels, share_change_risers_first);
		return share_of(levels, blamed, AFTER) > share_of(levels, blamed, BEFORE) ?
			       CHANGE_FUNCTION_ROSE :
			       CHANGE_FUNCTION_FELL;
	}
	if (fmin(share_of(levels, blamed, BEFORE), share_of(levels, blamed, AFTER)) >= NEARLY_ALL)
		return rose ? CHANGE_ROSE : CHANGE_FELL;
	if (!find_stray(levels, &stray))
		return rose ? CHANGE_MORE_TRAFFIC : CHANGE_LESS_TRAFFIC;
	*blamed = stray;
	return stray.of[AFTER] > stray.of[BEFORE] ? CHANGE_FUNCTION_ROSE : CHANGE_FUNCTION_FELL;
}

/* The window next to a step may hold both versions, so this takes the second that has one. */
static const char *version_near(const struct track *track, const struct step *step, enum side side)
{
	size_t count = side == BEFORE ? step->at - step->first : step->end - step->at;
	uint32_t version = 0;

	for (size_t i = 0; i < count && (i < 2 || !version); i++)
		version =
			track->points.items[side == BEFORE ? step->at - 1 - i : step->at + i].of.version ?:
				version;
	return trends_word(track->trends, version);
}

static struct store_entry entry_at(const struct track *track, size_t point)
{
	return track->trends->windows.items[track->points.items[point].of.window].entry;
}

static bool is_empty(const struct track *track, size_t first, size_t end)
{
	while (first < end && !track->points.items[first].of.total)
		first++;
	return first == end;
}

bool track_explain(const struct track *track, const struct step *step, enum steps_kind kind,
		   struct change *out)
{
	AUTO(levels) struct levels levels = {};
	struct store_entry last = entry_at(track, step->end - 1);
	bool is_growth = kind == STEPS_GROWTH;
	struct function_level blamed;

	/* A service starts or stops in the middle of a window, which may be on the empty side. */
	if (is_growth || !is_empty(track, step->first, step->at - 1))
		add_side(&levels, track, BEFORE, is_growth ? step->at - 1 : step->first, step->at);
	if (is_growth || !is_empty(track, step->at + 1, step->end))
		add_side(&levels, track, AFTER, is_growth ? step->end - 1 : step->at, step->end);

	enum change_cause cause = find_cause(&levels, kind, &blamed);

	*out = (struct change){
		.service = track->trend->service,
		.measure = track->trend->measure,
		.since_ns = entry_at(track, step->first).time_ns,
		.time_ns = entry_at(track, step->at).time_ns,
		.until_ns = last.time_ns + last.duration_ns,
		.cause = cause,
		.level = { levels.total[BEFORE], levels.total[AFTER] },
		.function = trends_word(track->trends, blamed.function),
		.share = { share_of(&levels, &blamed, BEFORE), share_of(&levels, &blamed, AFTER) },
		.version = { version_near(track, step, BEFORE), version_near(track, step, AFTER) },
	};
	return kind != STEPS_SHARE || has_total_moved(&levels) || !is_renamed(&levels, &blamed);
}
