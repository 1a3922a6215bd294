#include "report/stacks.h"

#include <math.h>

/* Scaling leaves this much of a value behind as rounding. */
#define ROUNDING 1e-12

/*
 * Where to find how many samples were really taken for a value: in which type, and at what period.
 */
struct sampling {
	int type; /* -1 if the values are exact, or we cannot tell */
	double period;
};

/* perf calls a tracepoint "GROUP:NAME", and puts only modifiers after another event's colon. */
static bool counts_every_hit(const struct profile *profile)
{
	const char *event = measure_name((struct measure){ profile, profile->types.len - 1 });
	const char *colon = strchr(event, ':');

	return colon && colon[1 + strspn(colon + 1, "ukhIGHpPSDWeb")] &&
	       profile_total(profile, 0) == profile_total(profile, profile->types.len - 1);
}

static struct sampling sampling_of(struct measure measure)
{
	const struct profile *profile = measure.profile;
	const char *name = measure_name(measure);
	int counts = profile_find_type(profile, "samples");

	if (counts >= 0)
		return (struct sampling){ counts_every_hit(profile) ? -1 : counts, 1 };
	if (profile->kind == PROFILE_MEMORY)
		return (struct sampling){ profile->period <= 1 ?
						  -1 :
						  profile_find_type(profile, *name == 'i' ?
										     "inuse_space" :
										     "alloc_space"),
					  (double)profile->period };
	/* Go samples its mutexes and blocks without saying how often. */
	if (profile->period == 1 && profile_find_type(profile, "contentions") < 0)
		return (struct sampling){ -1, 1 };
	for (size_t i = 0; profile->period > 0 && i < profile->types.len; i++)
		if (profile->types.items[i].unit == profile->period_type.unit)
			return (struct sampling){ (int)i, (double)profile->period };
	return (struct sampling){ -1, 1 };
}

static struct sampling choose_sampling(struct measure measure, enum query_counts counts)
{
	struct sampling own = sampling_of(measure);

	if (counts == QUERY_COUNTS_EXACT)
		own.type = -1;
	else if (counts == QUERY_COUNTS_SAMPLED && own.type < 0)
		own = (struct sampling){ (int)measure.index, 1 };
	return own;
}

void stacks_add(struct stacks *stacks, struct measure measure, enum side side, double scale)
{
	AUTO(frame_map) struct frame_map map = {};
	struct sampling sampling = choose_sampling(measure, stacks->counts);

	stacks->is_sampled |= sampling.type >= 0;
	stacks->frames.view = measure.view;
	frame_map_init(&map, &stacks->frames, measure.profile);
	for (size_t i = 0; i < profile_nr_samples(measure.profile); i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);
		double value = scale * (double)sample.values[measure.index];

		if (!value)
			continue;

		const struct frame_stack *stack = frame_map_stack(&map, &sample);

		for (size_t at = 0; stacks->renamed && at < stack->len; at++)
			stack->items[at] = stacks->renamed[stack->items[at]];

		uint32_t id = interner_add(&stacks->ids, stack->items,
					   stack->len * sizeof(*stack->items));

		if (id == stacks->amounts.len)
			vec_push(&stacks->amounts, (struct amounts){});
		stacks->amounts.items[id].value[side] += value;
		/* A count of random events has a variance equal to itself. */
		if (sampling.type >= 0)
			stacks->amounts.items[id].variance +=
				value * value /
				fmax((double)sample.values[sampling.type] / sampling.period, 1);
	}
}

void stacks_clear(struct stacks *stacks)
{
	interner_fini(&stacks->ids);
	vec_fini(&stacks->amounts);
}

void stacks_fini(struct stacks *stacks)
{
	stacks_clear(stacks);
	frames_fini(&stacks->frames);
	free(stacks->renamed);
}

void amounts_add(struct amounts *sum, const struct amounts *more)
{
	sum->value[BEFORE] += more->value[BEFORE];
	sum->value[AFTER] += more->value[AFTER];
	sum->variance += more->variance;
}

double amounts_change(const struct amounts *amounts)
{
	double change = amounts->value[AFTER] - amounts->value[BEFORE];

	return fabs(change) > ROUNDING * fabs(amounts->value[AFTER]) ? change : 0;
}

bool amounts_within_noise(const struct amounts *amounts)
{
	return fabs(amounts_change(amounts)) <= NOISE_DEVIATIONS * sqrt(amounts->variance);
}
