#include "profile/ranking.h"

#include "base/alloc.h"

struct tally {
	int64_t self, total;
	size_t last_sample; /* plus one: the last that was counted in the total */
};

static int compare_by_self(const void *a, const void *b)
{
	const struct ranking_row *x = a, *y = b;

	return COMPARE(y->self, x->self)	   ?:
		       COMPARE(y->total, x->total) ?:
						     strcmp(x->frame.name, y->frame.name);
}

static int compare_by_total(const void *a, const void *b)
{
	const struct ranking_row *x = a, *y = b;

	return COMPARE(y->total, x->total) ?: compare_by_self(a, b);
}

void ranking_init(struct ranking *ranking, const struct profile *profile, size_t type_index,
		  struct frame_view view)
{
	AUTO(frame_map) struct frame_map map = {};

	*ranking = (struct ranking){ .frames.view = view,
				     .total = profile_total(profile, type_index) };
	frame_map_init(&map, &ranking->frames, profile);

	AUTO(free) struct tally *tallies = xcalloc(ranking->frames.all.len, sizeof(*tallies));

	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t value = sample.values[type_index];

		if (!value)
			continue;

		const struct frame_stack *stack = frame_map_stack(&map, &sample);
		struct tally *leaf = &tallies[stack->items[stack->len - 1]];

		leaf->self = profile_value_add(leaf->self, value);
		vec_for_each(id, stack) {
			if (tallies[*id].last_sample != i + 1)
				tallies[*id].total = profile_value_add(tallies[*id].total, value);
			tallies[*id].last_sample = i + 1;
		}
	}
	for (size_t id = 0; id < ranking->frames.all.len; id++)
		if (tallies[id].last_sample)
			vec_push(&ranking->rows,
				 (struct ranking_row){ ranking->frames.all.items[id],
						       tallies[id].self, tallies[id].total });
	vec_sort(&ranking->rows, compare_by_self);
}

void ranking_sort_by_total(struct ranking *ranking)
{
	vec_sort(&ranking->rows, compare_by_total);
}

void ranking_fini(struct ranking *ranking)
{
	frames_fini(&ranking->frames);
	vec_fini(&ranking->rows);
}
