/* Ranks stacks by the least-squares slope of their snapshots over time. */
#include "report/views.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "profile/merger.h"

/* When an owner has snapshots. A site that is missing from one had nothing in use then. */
struct owner {
	double count, sum_t, sum_tt;
	double first_t, last_t;
};

/* One stack of one owner. Its key is the owner's number, and then its frames. */
struct site {
	double sum_y, sum_ty, first_y, last_y;
	double slope;
	uint32_t id;
};

struct growth {
	const struct dataset *dataset;
	struct measure measure;
	struct frames frames;
	struct frame_map map;
	struct interner owner_names, site_keys;
	struct map seen; /* owners and slots that have come together */
	VEC(struct owner) owners;
	VEC(struct site) sites;
	struct frame_stack key;
};

static void cleanup_growth(struct growth *g)
{
	frame_map_fini(&g->map);
	frames_fini(&g->frames);
	interner_fini(&g->owner_names);
	interner_fini(&g->site_keys);
	map_fini(&g->seen);
	vec_fini(&g->owners);
	vec_fini(&g->sites);
	vec_fini(&g->key);
}

/* Sets *@t to the sample's time, in seconds from any fixed point. False if it has none. */
static bool locate(struct growth *g, const struct profile_sample *sample, uint32_t *owner,
		   double *t)
{
	const struct profile *profile = g->measure.profile;
	char number[PROFILE_NUMBER_SIZE];
	uint64_t slot = strtoull(
		profile_sample_text(profile, sample, DATASET_SLOT_LABEL, number) ?: "", NULL, 10);

	if (!slot || slot > g->dataset->slots.len)
		return false;

	uint64_t hash = merger_owner_hash(profile, sample, g->dataset->of_windows, 0);

	*owner = interner_add(&g->owner_names, &hash, sizeof(hash));
	*t = (double)(int64_t)(g->dataset->slots.items[slot - 1].end_ns - profile->time_ns) /
	     NS_PER_SEC;
	if (*owner >= g->owners.len)
		vec_push(&g->owners, (struct owner){ .first_t = *t, .last_t = *t });
	if (!map_get_num(&g->seen, slot << 32 | *owner)) {
		struct owner *it = &g->owners.items[*owner];

		*it = (struct owner){ it->count + 1, it->sum_t + *t, it->sum_tt + *t * *t,
				      MIN(it->first_t, *t), MAX(it->last_t, *t) };
		map_put_num(&g->seen, slot << 32 | *owner, true);
	}
	return true;
}

static void add_sample(struct growth *g, const struct profile_sample *sample)
{
	double y = (double)sample->values[g->measure.index], t;
	uint32_t owner;

	if (!y || !locate(g, sample, &owner, &t))
		return;

	const struct frame_stack *stack = frame_map_stack(&g->map, sample);

	g->key.len = 0;
	vec_push(&g->key, owner);
	vec_append(&g->key, stack->items, stack->len);

	uint32_t id = interner_add(&g->site_keys, g->key.items, g->key.len * sizeof(uint32_t));

	if (id >= g->sites.len)
		vec_push(&g->sites, (struct site){ .id = id });

	struct site *site = &g->sites.items[id];

	site->sum_y += y;
	site->sum_ty += t * y;
	site->first_y += t == g->owners.items[owner].first_t ? y : 0;
	site->last_y += t == g->owners.items[owner].last_t ? y : 0;
}

static double slope_of(const struct growth *g, const struct site *site)
{
	const struct owner *o =
		&g->owners.items[*(const uint32_t *)interner_get(&g->site_keys, site->id)];
	double spread = o->sum_tt - o->sum_t * o->sum_t / o->count;

	/* What has fallen back by the end is not growing, whatever it did in between. */
	if (spread <= 0 || site->last_y <= site->first_y)
		return 0;
	return (site->sum_ty - o->sum_t * site->sum_y / o->count) / spread;
}

static int fastest_first(const void *a, const void *b)
{
	const struct site *x = a, *y = b;

	return COMPARE(y->slope, x->slope) ?: COMPARE(x->id, y->id);
}

static void add_rows(struct sheet *sheet, const struct growth *g)
{
	static const struct column columns[] = { { "growth", "per_second", COLUMN_PER_MINUTE },
						 { "first", "first", COLUMN_VALUE },
						 { "last", "last", COLUMN_VALUE },
						 { "call site", "stack", COLUMN_NAME },
						 {} };
	struct table *table = sheet_add_table(sheet, "growth", NULL, columns);

	vec_for_each(site, &g->sites) {
		const uint32_t *key = interner_get(&g->site_keys, site->id);
		struct stack_view stack = {
			key + 1, interner_len(&g->site_keys, site->id) / sizeof(*key) - 1
		};
		json_t *row = site->slope > 0 ? sheet_add_row(sheet, table) : NULL;

		if (!row)
			continue;
		json_object_set_new(
			row, "name",
			json_string(g->frames.all.items[stack.frames[stack.len - 1]].name));
		json_object_set_new(row, "stack", sheet_names(&g->frames, stack));
		sheet_set_number(row, "per_second", site->slope);
		sheet_set_number(row, "first", site->first_y);
		sheet_set_number(row, "last", site->last_y);
	}
}

int view_growth(struct sheet *sheet, const struct dataset *dataset, struct measure measure,
		struct error *err)
{
	AUTO(growth) struct growth g = { dataset, measure, .frames.view = measure.view };
	size_t count = profile_nr_samples(measure.profile);

	if (!profile_type_is_snapshot(measure.profile, measure.index))
		return error_msg(
			err, -EINVAL,
			"--growth is of what is in use; choose --type inuse_space or inuse_objects");
	if (dataset->slots.len < 2)
		return error_msg(
			err, -EINVAL,
			"--growth needs heap profiles from two times or more; give a longer range, or more files");
	frame_map_init(&g.map, &g.frames, measure.profile);
	sheet_say(sheet, "%s, over %zu snapshots", measure_name(measure), dataset->slots.len);
	sheet_explain_view(sheet, &g.frames);
	/* First each owner's times, which a site's first and last values go by. */
	for (size_t i = 0; i < count; i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);

		locate(&g, &sample, &(uint32_t){ 0 }, &(double){ 0 });
	}
	for (size_t i = 0; i < count; i++) {
		struct profile_sample sample = profile_sample(measure.profile, i);

		add_sample(&g, &sample);
	}
	vec_for_each(site, &g.sites)
		site->slope = slope_of(&g, site);
	vec_sort(&g.sites, fastest_first);
	add_rows(sheet, &g);
	return 0;
}
