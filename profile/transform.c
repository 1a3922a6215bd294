#include "profile/transform.h"

#include "base/alloc.h"

/*
 * Copies samples from one profile to another, with whatever they refer to. The tables of new ids
 * are hash maps, so that splitting into many parts costs no more than the parts hold.
 */
struct copier {
	const struct profile *from;
	struct profile *to;
	const char *const *drop_keys;
	struct map strings, mappings, functions, locations;
	VEC(uint32_t) stack;
	VEC(struct profile_line) lines;
	VEC(struct profile_label) labels;
};

/* Some of a profile's samples, by index. */
struct selection {
	size_t *items;
	size_t len, cap;
};

static void cleanup_selection(struct selection *selection)
{
	vec_fini(selection);
}

static void cleanup_copier(struct copier *c)
{
	map_fini(&c->strings);
	map_fini(&c->mappings);
	map_fini(&c->functions);
	map_fini(&c->locations);
	vec_fini(&c->stack);
	vec_fini(&c->lines);
	vec_fini(&c->labels);
}

static uint32_t copy_string(struct copier *c, uint32_t id)
{
	uint32_t copy = (uint32_t)map_get_num(&c->strings, id);

	if (id && !copy) {
		copy = interner_add(&c->to->strings, profile_string(c->from, id),
				    interner_len(&c->from->strings, id));
		map_put_num(&c->strings, id, copy);
	}
	return copy;
}

static struct profile_type copy_type(struct copier *c, struct profile_type type)
{
	type.type = copy_string(c, type.type);
	type.unit = copy_string(c, type.unit);
	return type;
}

static void copy_mapping(struct copier *c, uint32_t id)
{
	struct profile_mapping mapping = *profile_mapping(c->from, id);

	mapping.filename = copy_string(c, mapping.filename);
	mapping.build_id = copy_string(c, mapping.build_id);
	map_put_num(&c->mappings, id,
		    profile_add_mapping(c->to, &mapping, profile_mapping_flags(c->from, id)));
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
			copy_mapping(c, id);
}

static uint32_t copy_function(struct copier *c, uint32_t id)
{
	uint32_t copy = (uint32_t)map_get_num(&c->functions, id);

	if (copy)
		return copy;

	struct profile_function function = *profile_function(c->from, id);

	function.name = copy_string(c, function.name);
	function.system_name = copy_string(c, function.system_name);
	function.filename = copy_string(c, function.filename);
	copy = profile_add_function(c->to, &function);
	map_put_num(&c->functions, id, copy);
	return copy;
}

static uint32_t copy_location(struct copier *c, uint32_t id)
{
	uint32_t copy = (uint32_t)map_get_num(&c->locations, id);

	if (copy)
		return copy;

	const struct profile_location *location = profile_location(c->from, id);

	c->lines.len = 0;
	vec_append(&c->lines, location->lines, location->nr_lines);
	vec_for_each(line, &c->lines)
		line->function = copy_function(c, line->function);
	copy = profile_add_location(c->to, (uint32_t)map_get_num(&c->mappings, location->mapping),
				    location->address, c->lines.items, c->lines.len);
	map_put_num(&c->locations, id, copy);
	return copy;
}

static bool is_dropped(const struct copier *c, const struct profile_label *label)
{
	for (const char *const *key = c->drop_keys; key && *key; key++)
		if (strcmp(*key, profile_string(c->from, label->key)) == 0)
			return true;
	return false;
}

static void copy_sample(struct copier *c, size_t index)
{
	struct profile_sample sample = profile_sample(c->from, index);

	c->stack.len = 0;
	for (size_t i = 0; i < sample.nr_locations; i++)
		vec_push(&c->stack, copy_location(c, sample.locations[i]));
	c->labels.len = 0;
	for (size_t i = 0; i < sample.nr_labels; i++) {
		struct profile_label label = sample.labels[i];

		if (is_dropped(c, &label))
			continue;
		label.key = copy_string(c, label.key);
		label.str = copy_string(c, label.str);
		label.unit = copy_string(c, label.unit);
		vec_push(&c->labels, label);
	}
	sample.locations = c->stack.items;
	sample.labels = c->labels.items;
	sample.nr_labels = c->labels.len;
	profile_add_sample(c->to, &sample);
}

static void copy_contents(struct copier *c, const struct selection *selection)
{
	vec_for_each(comment, &c->from->comments)
		profile_add_comment(c->to, profile_string(c->from, *comment));
	copy_used_mappings(c, selection);
	vec_for_each(index, selection)
		copy_sample(c, *index);
}

static struct profile *extract(const struct profile *from, const struct selection *selection,
			       const char *const *drop_keys)
{
	struct profile *to = profile_new(PROFILE_OTHER);
	AUTO(copier) struct copier c = { .from = from, .to = to, .drop_keys = drop_keys };

	to->kind = from->kind;
	to->time_ns = from->time_ns;
	to->duration_ns = from->duration_ns;
	to->period = from->period;
	vec_for_each(type, &from->types)
		vec_push(&to->types, copy_type(&c, *type));
	to->period_type = copy_type(&c, from->period_type);
	to->default_type = copy_string(&c, from->default_type);
	copy_contents(&c, selection);
	return to;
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

struct profile *profile_drop_labels(const struct profile *profile, const char *const *keys)
{
	AUTO(selection) struct selection all = select_nonzero(profile, 0, SIZE_MAX);

	return extract(profile, &all, keys);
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

static int check_compatible(const struct profile *a, const struct profile *b, struct error *err)
{
	bool same = a->types.len == b->types.len && same_type(a, a->period_type, b, b->period_type);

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

static void extend_span(struct profile *into, const struct profile *from)
{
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
	if (check_compatible(into, from, err) < 0)
		return error_code(err);

	AUTO(copier) struct copier c = { .from = from, .to = into };
	AUTO(selection) struct selection all = select_nonzero(from, 0, SIZE_MAX);

	copy_contents(&c, &all);
	extend_span(into, from);
	into->period = MAX(into->period, from->period);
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
		vec_push(out,
			 (struct profile_part){ NULL, extract(profile, &groups[i], drop_keys) });
		vec_fini(&groups[i]);
	}
}

void profile_split(const struct profile *profile, const char *key, const char *const *drop_keys,
		   struct profile_parts *out)
{
	AUTO(selection) struct selection all = select_nonzero(profile, 0, SIZE_MAX);
	AUTO(free) uint32_t *numbers = xcalloc(profile_nr_samples(profile) + 1, sizeof(*numbers));
	AUTO(interner) struct interner values = { 0 };
	size_t first = out->len;

	vec_for_each(index, &all) {
		struct profile_sample sample = profile_sample(profile, *index);
		/* Strings are interned, so equal values have equal addresses. */
		const char *value =
			profile_sample_label(profile, &sample, key) ?: profile_string(profile, 0);

		numbers[*index] = interner_add(&values, &value, sizeof(value));
	}
	profile_split_by_number(profile, numbers, interner_count(&values), drop_keys, out);
	for (uint32_t i = 0; i < interner_count(&values); i++)
		out->items[first + i].value = *(const char *const *)interner_get(&values, i);
}

void profile_parts_fini(struct profile_parts *parts)
{
	vec_for_each(part, parts)
		profile_free(part->profile);
	vec_fini(parts);
}
