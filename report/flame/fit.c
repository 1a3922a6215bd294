#include "report/flame/fit.h"

#include "base/alloc.h"
#include "profile/copier.h"
#include "profile/thin.h"
#include "profile/transform.h"
#include "report/dataset.h"

/* Thinning leaves a sample for each leaf and set of labels, so these need a bound of their own. */
#define MAX_LABEL_SETS 50000

static size_t count_frames(const struct profile *profile)
{
	size_t count = 0;

	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		for (size_t at = 0; at < sample.nr_locations; at++)
			count += profile_location(profile, sample.locations[at])->nr_lines ?: 1;
	}
	return count;
}

static bool is_needed(const char *key, const char *const *needed)
{
	while (*needed && strcmp(*needed, key) != 0)
		needed++;
	return *needed || strcmp(key, DATASET_SLOT_LABEL) == 0;
}

/* NULL if there is none that may go. */
static const char *most_varied_label(const struct profile *profile, const char *const *needed)
{
	AUTO(interner) struct interner seen = {};
	AUTO(free) uint32_t *counts = xcalloc(interner_count(&profile->strings), sizeof(*counts));
	uint32_t best = 0;

	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		for (size_t at = 0; at < sample.nr_labels; at++) {
			const struct profile_label *label = &sample.labels[at];
			uint32_t known = interner_count(&seen);

			if (interner_add(&seen, label, sizeof(*label)) == known &&
			    !is_needed(profile_string(profile, label->key), needed) &&
			    ++counts[label->key] > counts[best])
				best = label->key;
		}
	}
	return counts[best] > 1 ? profile_string(profile, best) : NULL;
}

static void replace(struct flame_fit *fit, struct profile *smaller)
{
	profile_free(fit->copy);
	fit->profile = fit->copy = smaller;
}

static void drop_labels(struct flame_fit *fit, const char *const *needed)
{
	while (interner_count(&fit->profile->label_sets) > MAX_LABEL_SETS) {
		const char *keys[] = { most_varied_label(fit->profile, needed), NULL };

		if (!keys[0] || fit->dropped_labels.len == PROFILE_MAX_LABELS)
			return;
		strings_add(&fit->dropped_labels, keys[0]);
		replace(fit, profile_drop_labels(fit->profile, keys));
	}
}

static void drop_callers(struct flame_fit *out)
{
	size_t count = profile_nr_samples(out->profile);

	if (count <= FLAME_MAX_SAMPLES && count_frames(out->profile) <= FLAME_MAX_FRAMES)
		return;
	for (count = MIN(count / 2, FLAME_MAX_SAMPLES);; count /= 2) {
		AUTO(profile) struct profile *thin = profile_thin(out->profile, count, NULL);
		/*
		 * The samples that lost their callers have a few frames, which no thinning takes.
		 */
		size_t least = THIN_MOST_FRAMES * profile_nr_samples(thin);

		if (count <= 1 || count_frames(thin) <= FLAME_MAX_FRAMES + least) {
			out->whole_stacks = MAX(count, 1);
			replace(out, TAKE(thin));
			return;
		}
	}
}

/* The smaller copies have no samples of zero, and the page would show an older snapshot. */
static void restore_empty_snapshots(const struct profile *whole, struct flame_fit *fit)
{
	AUTO(free) const char **keys = xcalloc(fit->dropped_labels.len + 1, sizeof(*keys));
	AUTO(copier) struct copier c = {};

	for (size_t i = 0; i < fit->dropped_labels.len; i++)
		keys[i] = fit->dropped_labels.items[i];
	copier_init(&c, whole, fit->copy, &(struct copier_edits){ keys, .drops_local = true }, 0);
	for (size_t i = 0; i < profile_nr_samples(whole); i++) {
		struct profile_sample sample = profile_sample(whole, i);

		if (!sample.nr_locations)
			profile_add_empty(fit->copy, copier_copy_labels(&c, &sample));
	}
}

void flame_fit(const struct profile *profile, const char *const *needed, struct flame_fit *out)
{
	*out = (struct flame_fit){ profile };
	drop_labels(out, needed);
	drop_callers(out);
	if (out->copy && profile_has_snapshots(profile))
		restore_empty_snapshots(profile, out);
}
