#include "report/trim.h"

#include <math.h>

#include "base/alloc.h"
#include "profile/copier.h"
#include "profile/frames.h"
#include "report/stable_name.h"
#include "report/stacks.h"

/* Returns the old profile, which @c reads, and leaves an empty one in its place. */
static struct profile *begin_copy(struct copier *c, struct profile **profile)
{
	struct profile *from = *profile;

	*profile = profile_new(PROFILE_OTHER);
	copier_init(c, from, *profile, NULL, profile_nr_samples(from));
	copier_copy_preamble(c);
	return from;
}

static void cut_to_depth(struct profile **profile, size_t depth)
{
	AUTO(copier) struct copier c = {};
	AUTO(profile) struct profile *from = begin_copy(&c, profile);
	AUTO(frame_stack) struct frame_stack stack = {};

	for (size_t i = 0; i < profile_nr_samples(from); i++) {
		struct profile_sample sample = profile_sample(from, i);

		stack.len = 0;
		for (size_t at = 0, left = depth; at < sample.nr_locations && left; at++) {
			uint32_t id = sample.locations[at];
			size_t nr_frames = MAX(profile_location(from, id)->nr_lines, 1);

			vec_push(&stack, nr_frames <= left ? copier_copy_location(&c, id) :
							     copier_copy_lines(&c, id, 0, left));
			left -= MIN(nr_frames, left);
		}
		profile_add_row(c.to, stack.items, stack.len, copier_copy_labels(&c, &sample),
				sample.values);
	}
}

/* Stacks by function, so that neither labels nor lines split one into parts that are too small. */
struct weights {
	struct frames frames;
	struct interner stacks;
	VEC(struct amounts) of_stack;
	VEC(uint32_t) stack_of_sample; /* through all the profiles in turn */
};

static void cleanup_weights(struct weights *w)
{
	frames_fini(&w->frames);
	interner_fini(&w->stacks);
	vec_fini(&w->of_stack);
	vec_fini(&w->stack_of_sample);
}

static void weigh(struct weights *w, struct measure measure, size_t side)
{
	AUTO(frame_map) struct frame_map map = {};

	frame_map_init(&map, &w->frames, measure.profile);
	for (size_t i = 0; i < profile_nr_samples(measure.profile); i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);
		const struct frame_stack *stack = frame_map_stack(&map, &sample);
		uint32_t id =
			interner_add(&w->stacks, stack->items, stack->len * sizeof(*stack->items));

		if (id == w->of_stack.len)
			vec_push(&w->of_stack, (struct amounts){});
		w->of_stack.items[id].value[side] += (double)sample.values[measure.index];
		vec_push(&w->stack_of_sample, id);
	}
}

/* A stack that is large enough on either side stays on both, or it would seem to appear. */
static void drop_small(struct profile **profile, const struct weights *w, size_t first_sample,
		       double least)
{
	AUTO(copier) struct copier c = {};
	AUTO(profile) struct profile *from = begin_copy(&c, profile);

	for (size_t i = 0; i < profile_nr_samples(from); i++) {
		struct profile_sample sample = profile_sample(from, i);
		const double *value =
			w->of_stack.items[w->stack_of_sample.items[first_sample + i]].value;

		if (fmax(fabs(value[BEFORE]), fabs(value[AFTER])) >= least)
			copier_copy_sample(&c, &sample, sample.values);
		else if (profile_has_snapshots(from))
			profile_add_empty(c.to, copier_copy_labels(&c, &sample));
	}
}

static void keep_large(struct dataset *datasets, size_t count, const struct query *query)
{
	AUTO(weights)
	struct weights w = { .frames = { .view = { FRAMES_ALL },
					 .simplify = count > 1 ? stable_name : NULL } };
	struct measure measures[NR_SIDES];
	const char *type = query->type;
	struct error reported_later;

	for (size_t side = 0; side < count; side++) {
		if (dataset_find(&datasets[side], type, &measures[side], &reported_later) < 0)
			return;
		type = measure_name(measures[side]);
		frames_add(&w.frames, measures[side].profile, (unsigned int)side);
	}
	frames_settle(&w.frames);
	for (size_t side = 0; side < count; side++)
		weigh(&w, measures[side], side);
	for (size_t side = 0, first = 0; side < count; side++) {
		size_t nr_samples = profile_nr_samples(measures[side].profile);

		if (!datasets[side].unfiltered.len)
			dataset_note_totals(&datasets[side]);
		vec_for_each(profile, &datasets[side].profiles)
			if (*profile == measures[side].profile) {
				drop_small(profile, &w, first, (double)query->min_count);
				break;
			}
		first += nr_samples;
	}
}

void trim_stacks(struct dataset *datasets, size_t count, const struct query *query)
{
	for (size_t side = 0; query->depth && side < count; side++)
		vec_for_each(profile, &datasets[side].profiles)
			cut_to_depth(profile, query->depth);
	if (query->min_count)
		keep_large(datasets, count, query);
}
