#include "report/label_keys.h"

#include "base/strings.h"

void label_keys_add(struct interner *keys, const struct profile *profile,
		    const struct profile_label *labels, size_t count)
{
	for (size_t i = 0; i < count; i++)
		interner_add_str(keys, profile_string(profile, labels[i].key));
}

int label_keys_refuse(const struct interner *keys, const char *key, struct error *err)
{
	AUTO(strings) struct strings names = {};

	for (uint32_t id = 0; id < interner_count(keys); id++)
		strings_add(&names, interner_get(keys, id));

	AUTO(free) char *all = strings_join(&names, ", ");

	return error_msg(err, -ENOENT, "no sample has the label '%.80s'; %s%.600s", key,
			 names.len ? "choose from " : "the input has no labels", all);
}

int label_keys_refuse_in(const struct profile *profile, const char *key, struct error *err)
{
	AUTO(interner) struct interner keys = {};

	vec_for_each(set, &profile->label_sets.entries)
		label_keys_add(&keys, profile, set->data, set->len / sizeof(struct profile_label));
	return label_keys_refuse(&keys, key, err);
}
