#include "profile/transform.h"

#include "base/alloc.h"

/* Some of a profile's samples, by index. */
struct selection {
	size_t *items;
	size_t len, cap;
};

static void cleanup_selection(struct selection *selection)
{
	vec_fini(selection);
}

/* Mappings go before anything that uses them, to keep the main executable's first. */
static void copy_used_mappings(struct copier *c, const struct selection *selection)
{
	size_t count = interner_count(&c->from->mappings);
	AUTO(free) bool *used = xcalloc(count + 1, sizeof(*used));

	vec_for_each(index, selection) {
		struct profile_sample sample = profile_sample(c->from, *index);

		for (size_t i = 0; i < sample.nr_locations; i++)
			used[profile_location(c->from, sample.locations[i])->mapping] = true;
	}
	for (uint32_t id = 1; id <= count; id++)
		if (used[id])
			copier_copy_mapping(c, id);
}

static void copy_contents(struct copier *c, const struct selection *selection)
{
	copier_copy_comments(c);
	copy_used_mappings(c, selection);
	vec_for_each(index, selection) {
		struct profile_sample sample = profile_sample(c->from, *index);

		copier_copy_sample(c, &sample, sample.values);
	}
}

static struct profile *extract(const struct profile *from, const struct selection *selection,
			       const struct copier_edits *edits)
{
	AUTO(copier) struct copier c = {};

	copier_init(&c, from, profile_new(PROFILE_OTHER), edits, selection->len);
	copier_copy_header(&c);
	copy_contents(&c, selection);
	return c.to;
}

static struct selection select_nonzero(const struct profile *profile, size_t first, size_t end)
{
	struct selection selection = { 0 };

	for (size_t index = first; index < MIN(end, profile_nr_samples(profile)); index++) {
		const int64_t *values = profile_sample(profile, index).values;
		bool any = false;

		for (size_t i = 0; i < profile->types.len; i++)
			any |= values[i] != 0;
		if (any)
			vec_push(&selection, index);
	}
	return selection;
}

struct profile *profile_edit(const struct profile *profile, const struct copier_edits *edits)
{
	AUTO(selection) struct selection all = {};

	for (size_t i = 0; i < profile_nr_samples(profile); i++)
		vec_push(&all, i);
	return extract(profile, &all, edits);
}

struct profile *profile_drop_labels(const struct profile *profile, const char *const *keys)
{
	AUTO(selection) struct selection all = select_nonzero(profile, 0, SIZE_MAX);

	return extract(profile, &all, &(struct copier_edits){ keys });
}

struct profile *profile_drop_local_labels(const struct profile *profile, const char *const *keys)
{
	AUTO(selection) struct selection all = select_nonzero(profile, 0, SIZE_MAX);

	return extract(profile, &all, &(struct copier_edits){ keys, .drops_local = true });
}

static bool all_marked(const bool *marks, size_t count)
{
	return !memchr(marks + 1, false, count);
}

static void mark_names(const struct profile *profile, bool *strings)
{
	strings[profile->period_type.type] = strings[profile->period_type.unit] = true;
	strings[profile->default_type] = true;
	vec_for_each(type, &profile->types)
		strings[type->type] = strings[type->unit] = true;
	vec_for_each(comment, &profile->comments)
		strings[*comment] = true;
	vec_for_each(entry, &profile->mappings.entries) {
		const struct profile_mapping *mapping = entry->data;

		strings[mapping->filename] = strings[mapping->build_id] = true;
	}
	vec_for_each(entry, &profile->functions.entries) {
		const struct profile_function *function = entry->data;

		strings[function->name] = strings[function->system_name] = true;
		strings[function->filename] = true;
	}
}

bool profile_is_normal(const struct profile *profile)
{
	AUTO(selection) struct selection all = select_nonzero(profile, 0, SIZE_MAX);
	AUTO(free) bool *locations = xcalloc(profile->locations.entries.len + 1, sizeof(bool));
	AUTO(free) bool *functions = xcalloc(profile->functions.entries.len + 1, sizeof(bool));
	AUTO(free) bool *mappings = xcalloc(profile->mappings.entries.len + 1, sizeof(bool));
	AUTO(free) bool *strings = xcalloc(profile->strings.entries.len, sizeof(bool));

	vec_for_each(index, &all) {
		struct profile_sample sample = profile_sample(profile, *index);

		for (size_t i = 0; i < sample.nr_locations; i++)
			locations[sample.locations[i]] = true;
		for (const struct profile_label *it = sample.labels;
		     it < sample.labels + sample.nr_labels; it++)
			strings[it->key] = strings[it->str] = strings[it->unit] = true;
	}
	vec_for_each(entry, &profile->locations.entries) {
		const struct profile_location *location = entry->data;

		mappings[location->mapping] = true;
		for (size_t i = 0; i < location->nr_lines; i++)
			functions[location->lines[i].function] = true;
	}
	mark_names(profile, strings);
	return all.len == profile_nr_samples(profile) &&
	       all_marked(locations, profile->locations.entries.len) &&
	       all_marked(functions, profile->functions.entries.len) &&
	       all_marked(mappings, profile->mappings.entries.len) &&
	       all_marked(strings, profile->strings.entries.len - 1);
}

struct profile *profile_normalize(const struct profile *profile)
{
	return profile_drop_labels(profile, NULL);
}

struct profile *profile_slice(const struct profile *profile, size_t first, size_t count)
{
	AUTO(selection) struct selection some = select_nonzero(profile, first, first + count);

	return extract(profile, &some, NULL);
}

static bool same_type(const struct profile *a, struct profile_type x, const struct profile *b,
		      struct profile_type y)
{
	return strcmp(profile_string(a, x.type), profile_string(b, y.type)) == 0 &&
	       strcmp(profile_string(a, x.unit), profile_string(b, y.unit)) == 0;
}

int profile_check_compatible(const struct profile *a, const struct profile *b, struct error *err)
{
	bool same = a->types.len == b->types.len;

	if (a->kind == b->kind && a->kind != PROFILE_OTHER)
		return 0;
	for (size_t i = 0; same && i < a->types.len; i++)
		same = same_type(a, a->types.items[i], b, b->types.items[i]);
	if (same)
		return 0;

	AUTO(free) char *a_types = profile_describe_types(a);
	AUTO(free) char *b_types = profile_describe_types(b);

	return error_msg(err, -EINVAL,
			 "cannot merge profiles of different types or units: (%s) and (%s)",
			 a_types, b_types);
}

void profile_extend_span(struct profile *into, const struct profile *from)
{
	into->period = MAX(into->period, from->period);
	if (!into->time_ns || !from->time_ns) {
		into->time_ns = into->time_ns ?: from->time_ns;
		into->duration_ns += from->duration_ns;
		return;
	}

	uint64_t end_ns = MAX(into->time_ns + into->duration_ns, from->time_ns + from->duration_ns);

	into->time_ns = MIN(into->time_ns, from->time_ns);
	into->duration_ns = end_ns - into->time_ns;
}

int profile_merge(struct profile *into, const struct profile *from, struct error *err)
{
	if (profile_check_compatible(into, from, err) < 0)
		return error_code(err);
	if (into->types.len != from->types.len)
		return error_msg(err, -EINVAL, "only one of the profiles has in-use figures");

	AUTO(copier) struct copier c = {};
	AUTO(selection) struct selection all = select_nonzero(from, 0, SIZE_MAX);

	copier_init(&c, from, into, NULL, all.len);
	copy_contents(&c, &all);
	profile_extend_span(into, from);
	return 0;
}

void profile_split_by_number(const struct profile *profile, const uint32_t *numbers, size_t count,
			     const char *const *drop_keys, struct profile_parts *out)
{
	AUTO(selection) struct selection all = select_nonzero(profile, 0, SIZE_MAX);
	AUTO(free) struct selection *groups = xcalloc(count + 1, sizeof(*groups));

	vec_for_each(index, &all)
		vec_push(&groups[numbers[*index]], *index);
	for (size_t i = 0; i < count; i++) {
		vec_push(out, (struct profile_part){
				      NULL, extract(profile, &groups[i],
						    &(struct copier_edits){ drop_keys }) });
		vec_fini(&groups[i]);
	}
}

void profile_split(const struct profile *profile, const char *key, const char *const *drop_keys,
		   struct profile_parts *out)
{
	AUTO(selection) struct selection all = select_nonzero(profile, 0, SIZE_MAX);
	AUTO(free) uint32_t *numbers = xcalloc(profile_nr_samples(profile) + 1, sizeof(*numbers));
	AUTO(interner) struct interner values = { 0 };
	char number[PROFILE_NUMBER_SIZE];
	size_t first = out->len;

	vec_for_each(index, &all) {
		struct profile_sample sample = profile_sample(profile, *index);

		numbers[*index] = interner_add_str(
			&values, profile_sample_text(profile, &sample, key, number) ?: "");
	}
	profile_split_by_number(profile, numbers, interner_count(&values), drop_keys, out);
	for (uint32_t i = 0; i < interner_count(&values); i++)
		out->items[first + i].value = xstrdup(interner_get(&values, i));
}

void profile_parts_fini(struct profile_parts *parts)
{
	vec_for_each(part, parts) {
		free(part->value);
		profile_free(part->profile);
	}
	vec_fini(parts);
}
