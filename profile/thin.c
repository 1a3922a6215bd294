#include "profile/thin.h"

#include <math.h>

#include "base/alloc.h"
#include "profile/copier.h"
#include "profile/origin.h"
#include "profile/transform.h"

struct weight {
	double share; /* the greatest that it has of any type */
	size_t index;
};

static int heaviest_first(const void *a, const void *b)
{
	const struct weight *x = a, *y = b;

	return COMPARE(y->share, x->share) ?: COMPARE(x->index, y->index);
}

static struct weight *weigh(const struct profile *profile)
{
	size_t count = profile_nr_samples(profile);
	struct weight *weights = xcalloc(count + 1, sizeof(*weights));

	for (size_t type = 0; type < profile->types.len; type++) {
		double total = fmax(fabs((double)profile_total(profile, type)), 1);

		for (size_t i = 0; i < count; i++) {
			double share =
				fabs((double)profile_sample(profile, i).values[type]) / total;

			weights[i] = (struct weight){ fmax(weights[i].share, share), i };
		}
	}
	qsort(weights, count, sizeof(*weights), heaviest_first);
	return weights;
}

/* Without its address and line, so that more samples become equal. */
static uint32_t add_function(struct copier *c, uint32_t id)
{
	const struct profile_location *location = profile_location(c->from, id);

	if (!location->nr_lines)
		return copier_copy_location(c, id);

	const struct profile_line line = { copier_copy_function(c, location->lines[0].function) };

	return profile_add_location(c->to, copier_copy_mapping(c, location->mapping), 0, &line, 1);
}

/* By location. */
static uint8_t *find_origins(const struct profile *profile)
{
	uint32_t count = interner_count(&profile->locations);
	uint8_t *origins = xcalloc(count + 1, 1);

	for (uint32_t id = 1; id <= count; id++) {
		const struct profile_location *at = profile_location(profile, id);

		if (!at->nr_lines || frame_class_of(profile, at) != FRAME_INTERPRETED)
			continue;

		const struct frame frame = {
			.class = FRAME_INTERPRETED,
			.function = profile_frame_name(profile, at, 0),
			.source = profile_string(
				profile,
				profile_function(profile, at->lines[0].function)->filename),
			.binary = "",
		};

		origins[id] = origin_of(&frame, NULL);
	}
	return origins;
}

static void add_leaf(struct copier *c, const struct profile_sample *sample, const uint8_t *origins)
{
	uint32_t stack[THIN_MOST_FRAMES];
	size_t len = 0, own = 0;

	for (size_t i = 1; i < sample->nr_locations; i++)
		if (origins[sample->locations[i]] > origins[sample->locations[own]])
			own = i;
	if (sample->nr_locations)
		stack[len++] = add_function(c, sample->locations[0]);
	if (own)
		stack[len++] = add_function(c, sample->locations[own]);
	stack[len++] = profile_add_frame(c->to, 0, THIN_MARKER);
	profile_add_row(c->to, stack, len, copier_copy_labels(c, sample), sample->values);
}

struct profile *profile_thin(const struct profile *profile, size_t count,
			     const char *const *drop_keys)
{
	AUTO(profile) struct profile *whole = profile_drop_local_labels(profile, drop_keys);

	if (profile_nr_samples(whole) <= count)
		return TAKE(whole);

	AUTO(free) struct weight *weights = weigh(whole);
	AUTO(free) uint8_t *origins = find_origins(whole);
	AUTO(copier) struct copier c = {};

	copier_init(&c, whole, profile_new(PROFILE_OTHER), NULL, count);
	copier_copy_header(&c);
	copier_copy_comments(&c);
	for (size_t i = 0; i < profile_nr_samples(whole); i++) {
		struct profile_sample sample = profile_sample(whole, weights[i].index);

		if (i < count)
			copier_copy_sample(&c, &sample, sample.values);
		else
			add_leaf(&c, &sample, origins);
	}
	return c.to;
}
