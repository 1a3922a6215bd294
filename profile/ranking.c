#include "profile/ranking.h"

struct tally {
	struct ranking *ranking;
	struct map row_of_name;	 /* to the row's index plus one */
	VEC(size_t) last_sample; /* by row: the last sample counted in its total */
};

static size_t find_row(struct tally *tally, const char *name, bool in_kernel)
{
	/* Names are interned, so a name's address stands for it. */
	uint64_t key = (uint64_t)(uintptr_t)name << 1 | in_kernel;
	size_t number = map_get_num(&tally->row_of_name, key);

	if (!number || !tally->last_sample.len) {
		vec_push(&tally->ranking->rows, (struct ranking_row){ name, in_kernel });
		vec_push(&tally->last_sample, SIZE_MAX);
		number = tally->ranking->rows.len;
		map_put_num(&tally->row_of_name, key, number);
	}
	return number - 1;
}

static void count_sample(struct tally *tally, const struct profile *profile, size_t index,
			 size_t type_index)
{
	struct profile_sample sample = profile_sample(profile, index);
	int64_t value = sample.values[type_index];

	for (size_t i = 0; value && i < sample.nr_locations; i++) {
		const struct profile_location *location =
			profile_location(profile, sample.locations[i]);
		bool in_kernel = profile_location_in_kernel(profile, location);

		for (size_t line = 0; line < MAX(location->nr_lines, 1); line++) {
			size_t at = find_row(tally, profile_frame_name(profile, location, line),
					     in_kernel);
			struct ranking_row *row = &tally->ranking->rows.items[at];

			if (i == 0 && line == 0)
				row->self = profile_value_add(row->self, value);
			if (tally->last_sample.items[at] != index)
				row->total = profile_value_add(row->total, value);
			tally->last_sample.items[at] = index;
		}
	}
}

static int compare_rows(const void *a, const void *b)
{
	const struct ranking_row *x = a, *y = b;

	return COMPARE(y->self, x->self) ?: COMPARE(y->total, x->total) ?: strcmp(x->name, y->name);
}

void ranking_init(struct ranking *ranking, const struct profile *profile, size_t type_index)
{
	struct tally tally = { .ranking = ranking };

	*ranking = (struct ranking){ .total = profile_total(profile, type_index) };
	for (size_t i = 0; i < profile_nr_samples(profile); i++)
		count_sample(&tally, profile, i, type_index);
	vec_sort(&ranking->rows, compare_rows);
	map_fini(&tally.row_of_name);
	vec_fini(&tally.last_sample);
}

void ranking_fini(struct ranking *ranking)
{
	vec_fini(&ranking->rows);
}
