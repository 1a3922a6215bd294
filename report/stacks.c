#include "report/stacks.h"

#include <math.h>

/* Where to find how many samples were really taken for a value: in which type, and at what period.
 */
struct sampling {
	int type; /* -1 if the values are exact, or we cannot tell */
	double period;
};

static struct sampling sampling_of(struct measure measure)
{
	const struct profile *profile = measure.profile;
	const char *name = measure_name(measure);
	int counts = profile_find_type(profile, "samples");

	if (counts >= 0)
		return (struct sampling){ counts, 1 };
	if (profile->kind == PROFILE_MEMORY)
		return (struct sampling){ profile->period <= 1 ?
						  -1 :
						  profile_find_type(profile, *name == 'i' ?
										     "inuse_space" :
										     "alloc_space"),
					  (double)profile->period };
	for (size_t i = 0; profile->period > 0 && i < profile->types.len; i++)
		if (profile->types.items[i].unit == profile->period_type.unit)
			return (struct sampling){ (int)i, (double)profile->period };
	return (struct sampling){ strcmp(measure_unit(measure), "count") == 0 ? (int)measure.index :
										-1,
				  1 };
}

void stacks_add(struct stacks *stacks, struct measure measure, enum side side, double scale)
{
	AUTO(frame_map) struct frame_map map = {};
	struct sampling sampling = sampling_of(measure);

	frame_map_init(&map, &stacks->frames, measure.profile);
	for (size_t i = 0; i < profile_nr_samples(measure.profile); i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);
		double value = scale * (double)sample.values[measure.index];

		if (!value)
			continue;

		const struct frame_stack *stack = frame_map_stack(&map, &sample);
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

void stacks_fini(struct stacks *stacks)
{
	frames_fini(&stacks->frames);
	interner_fini(&stacks->ids);
	vec_fini(&stacks->amounts);
}

void amounts_add(struct amounts *sum, const struct amounts *more)
{
	sum->value[BEFORE] += more->value[BEFORE];
	sum->value[AFTER] += more->value[AFTER];
	sum->variance += more->variance;
}

bool amounts_within_noise(const struct amounts *amounts)
{
	return fabs(amounts_change(amounts)) <= NOISE_DEVIATIONS * sqrt(amounts->variance);
}
