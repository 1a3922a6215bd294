#include "report/dataset.h"

#include <strings.h>

#include "base/strings.h"

/* The index in @profile of what @name means, or -1. */
static int find_in(const struct profile *profile, const char *name)
{
	for (size_t i = 0; i < profile->types.len; i++) {
		const char *type = measure_name((struct measure){ profile, i });

		if (strcasecmp(type, name) == 0 || (*type == '@' && strcmp(type + 1, name) == 0))
			return (int)i;
	}
	if (profile->kind != PROFILE_OTHER &&
	    strcasecmp(profile_kinds[profile->kind].name, name) == 0)
		return profile_find_type(profile, NULL);
	return -1;
}

int dataset_find(const struct dataset *dataset, const char *name, struct measure *out,
		 struct error *err)
{
	AUTO(strings) struct strings known = {};

	*out = (struct measure){};
	vec_for_each(it, &dataset->profiles) {
		int index = name ? find_in(*it, name) : profile_find_type(*it, NULL);

		if (index >= 0 && (!out->profile ||
				   (!profile_nr_samples(out->profile) && profile_nr_samples(*it))))
			*out = (struct measure){ *it, (size_t)index, dataset->view };
		vec_push(&known, profile_describe_types(*it));
	}
	if (out->profile)
		return 0;

	AUTO(free) char *all = strings_join(&known, ", ");

	return error_msg(err, -ENOENT, "there is no sample type '%.80s'; choose from %.400s",
			 name ?: "", all);
}

const struct time_slot *dataset_slot_of(const struct dataset *dataset,
					const struct profile *profile,
					const struct profile_sample *sample)
{
	for (size_t i = 0; i < sample->nr_labels; i++) {
		const struct profile_label *label = &sample->labels[i];

		if (label->num > 0 && (uint64_t)label->num <= dataset->slots.len &&
		    strcmp(profile_string(profile, label->key), DATASET_SLOT_LABEL) == 0)
			return &dataset->slots.items[label->num - 1];
	}
	return NULL;
}

void dataset_note_totals(struct dataset *dataset)
{
	vec_for_each(profile, &dataset->profiles)
		for (size_t i = 0; i < (*profile)->types.len; i++)
			vec_push(&dataset->unfiltered, profile_total(*profile, i));
}

int64_t dataset_whole_total(const struct dataset *dataset, struct measure measure)
{
	size_t at = measure.index;

	if (!dataset->unfiltered.len)
		return profile_total(measure.profile, measure.index);
	for (struct profile **it = dataset->profiles.items; *it != measure.profile; it++)
		at += (*it)->types.len;
	return dataset->unfiltered.items[at];
}

void dataset_fini(struct dataset *dataset)
{
	if (dataset->view.app)
		regfree((regex_t *)dataset->view.app);
	free((void *)TAKE(dataset->view.app));
	vec_fini(&dataset->unfiltered);
	profile_list_fini(&dataset->profiles);
	vec_fini(&dataset->slots);
	cleanup_time_marks(&dataset->marks);
	free(TAKE(dataset->idle_note));
}

void cleanup_time_marks(struct time_marks *marks)
{
	vec_for_each(mark, marks)
		free(mark->text);
	vec_fini(marks);
}
