#include "profile/thin.h"

#include <math.h>

#include "base/alloc.h"
#include "profile/copier.h"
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

static void add_leaf(struct copier *c, const struct profile_sample *sample)
{
	uint32_t stack[2];
	size_t len = 0;

	if (sample->nr_locations) {
		const struct profile_location *leaf =
			profile_location(c->from, sample->locations[0]);

		stack[len++] =
			leaf->nr_lines ?
				profile_add_frame(c->to, copier_copy_mapping(c, leaf->mapping),
						  profile_frame_name(c->from, leaf, 0)) :
				copier_copy_location(c, sample->locations[0]);
	}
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
	AUTO(copier) struct copier c = {};

	copier_init(&c, whole, profile_new(PROFILE_OTHER), NULL, count);
	copier_copy_header(&c);
	copier_copy_comments(&c);
	for (size_t i = 0; i < profile_nr_samples(whole); i++) {
		struct profile_sample sample = profile_sample(whole, weights[i].index);

		if (i < count)
			copier_copy_sample(&c, &sample, sample.values);
		else
			add_leaf(&c, &sample);
	}
	return c.to;
}
