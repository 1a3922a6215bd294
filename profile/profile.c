#include "profile/profile.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

/* What makes two samples the same one. */
struct sample_key {
	uint32_t stack, label_set;
};

static struct profile_type add_type(struct profile *profile, const struct profile_type_name *name)
{
	uint32_t type = profile_add_string(profile, name->type);

	return (struct profile_type){ type, profile_add_string(profile, name->unit) };
}

void profile_add_type(struct profile *profile, const struct profile_type_name *name)
{
	vec_push(&profile->types, add_type(profile, name));
}

struct profile *profile_new(enum profile_kind kind)
{
	struct profile *profile = xcalloc(1, sizeof(*profile));

	profile->kind = kind;
	interner_add_str(&profile->strings, "");
	if (kind == PROFILE_OTHER)
		return profile;

	const struct profile_kind_info *info = &profile_kinds[kind];

	for (size_t i = 0; i < info->nr_types; i++)
		profile_add_type(profile, &info->types[i]);
	profile->period_type = add_type(profile, &info->period_type);
	profile->default_type = profile_add_string(profile, info->types[info->default_type].type);
	return profile;
}

void profile_keep_types(struct profile *profile, size_t first, size_t kept)
{
	size_t all = profile->types.len, count = profile_nr_samples(profile);
	bool keeps_default = false;

	for (size_t i = 0; i < count * kept; i++)
		profile->values.items[i] = profile->values.items[i / kept * all + first + i % kept];
	profile->values.len = count * kept;
	for (size_t i = 0; i < kept; i++) {
		profile->types.items[i] = profile->types.items[first + i];
		keeps_default |= profile->types.items[i].type == profile->default_type;
	}
	profile->types.len = kept;
	if (!keeps_default)
		profile->default_type = 0;
}

void profile_drop_snapshots(struct profile *profile)
{
	profile_keep_types(profile, 0,
			   MIN(profile->types.len, profile_kinds[profile->kind].nr_flow_types));
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	profile_free(profile->lives);
	vec_fini(&profile->types);
	vec_fini(&profile->comments);
	interner_fini(&profile->strings);
	interner_fini(&profile->mappings);
	interner_fini(&profile->functions);
	interner_fini(&profile->locations);
	interner_fini(&profile->stacks);
	interner_fini(&profile->label_sets);
	interner_fini(&profile->samples);
	vec_fini(&profile->mapping_flags);
	vec_fini(&profile->values);
	vec_fini(&profile->scratch);
	free(profile);
}

size_t profile_bytes(const struct profile *profile)
{
	return interner_bytes(&profile->strings) + interner_bytes(&profile->mappings) +
	       interner_bytes(&profile->functions) + interner_bytes(&profile->locations) +
	       interner_bytes(&profile->stacks) + interner_bytes(&profile->label_sets) +
	       interner_bytes(&profile->samples) + profile->values.cap * sizeof(int64_t);
}

uint32_t profile_add_string(struct profile *profile, const char *text)
{
	return text ? profile_add_string_len(profile, text, strlen(text)) : 0;
}

static bool is_clean(const char *text, size_t len)
{
	uint8_t bits = 0;

	/* NUL and all that is not ASCII set the highest. */
	for (size_t i = 0; i < len; i++)
		bits |= (uint8_t)text[i] | (uint8_t)(text[i] - 1);
	return bits < 0x80 || (utf8_valid(text, len) && !memchr(text, '\0', len));
}

uint32_t profile_add_string_len(struct profile *profile, const char *text, size_t len)
{
	if (!len)
		return 0;
	if (len <= PROFILE_MAX_STRING_BYTES && is_clean(text, len))
		return interner_add(&profile->strings, text, len);

	AUTO(free) char *repaired = utf8_repair(text, len);

	len = strnlen(repaired, PROFILE_MAX_STRING_BYTES);
	while ((repaired[len] & 0xc0) == 0x80)
		len--;
	return interner_add(&profile->strings, repaired, len);
}

uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping,
			     unsigned int flags)
{
	uint32_t index = interner_add(&profile->mappings, mapping, sizeof(*mapping));

	if (index == profile->mapping_flags.len)
		vec_push(&profile->mapping_flags, 0);
	profile->mapping_flags.items[index] |= flags;
	return index + 1;
}

uint32_t profile_add_function(struct profile *profile, const struct profile_function *function)
{
	return interner_add(&profile->functions, function, sizeof(*function)) + 1;
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
			      const struct profile_line *lines, size_t nr_lines)
{
	const struct profile_location head = { address, mapping, (uint32_t)nr_lines };
	struct bytes *key = &profile->scratch;

	key->len = 0;
	vec_append(key, &head, sizeof(head));
	vec_append(key, lines, nr_lines * sizeof(*lines));
	return interner_add(&profile->locations, key->items, key->len) + 1;
}

static int compare_labels(const void *a, const void *b)
{
	const struct profile_label *x = a, *y = b;

	return COMPARE(x->key, y->key) ?: COMPARE(x->str, y->str) ?: COMPARE(x->num, y->num);
}

uint32_t profile_add_frame(struct profile *profile, uint32_t mapping, const char *name)
{
	const struct profile_function function = { .name = profile_add_string(profile, name) };
	const struct profile_line line = { profile_add_function(profile, &function) };

	return profile_add_location(profile, mapping, 0, &line, 1);
}

uint32_t profile_add_label_set(struct profile *profile, const struct profile_label *labels,
			       size_t count)
{
	struct bytes *key = &profile->scratch;

	key->len = 0;
	vec_reserve(key, count * sizeof(*labels));
	for (size_t i = 0; i < count; i++) {
		/* The file format cannot tell such a label from no label. */
		if (labels[i].key && (labels[i].str || labels[i].num || labels[i].unit))
			vec_append(key, &labels[i], sizeof(*labels));
	}
	qsort(key->items, key->len / sizeof(*labels), sizeof(*labels), compare_labels);
	return interner_add(&profile->label_sets, key->items, key->len);
}

size_t profile_add_row(struct profile *profile, const uint32_t *locations, size_t nr_locations,
		       uint32_t label_set, const int64_t *values)
{
	const struct sample_key key = {
		.stack = interner_add(&profile->stacks, locations ? (const void *)locations : "",
				      nr_locations * sizeof(*locations)),
		.label_set = label_set,
	};
	size_t index = interner_add(&profile->samples, &key, sizeof(key));
	size_t first = index * profile->types.len;

	if (first == profile->values.len) {
		vec_append(&profile->values, values, profile->types.len);
		return index;
	}
	for (size_t i = 0; i < profile->types.len; i++) {
		int64_t *value = &profile->values.items[first + i];

		*value = profile_value_add(*value, values[i]);
	}
	return index;
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
	profile_add_row(profile, sample->locations, sample->nr_locations,
			profile_add_label_set(profile, sample->labels, sample->nr_labels),
			sample->values);
}

void profile_add_empty(struct profile *profile, uint32_t label_set)
{
	AUTO(free) int64_t *zeroes = xcalloc(profile->types.len + 1, sizeof(*zeroes));

	profile_add_row(profile, NULL, 0, label_set, zeroes);
}

void profile_add_comment(struct profile *profile, const char *text)
{
	uint32_t id = profile_add_string(profile, text);

	vec_for_each(comment, &profile->comments)
		if (*comment == id)
			return;
	if (profile->comments.len < PROFILE_MAX_COMMENTS)
		vec_push(&profile->comments, id);
}

struct profile_label profile_label_str(struct profile *profile, const char *key, const char *value)
{
	uint32_t key_id = profile_add_string(profile, key);

	return (struct profile_label){ .key = key_id, .str = profile_add_string(profile, value) };
}

struct profile_label profile_label_num(struct profile *profile, const char *key, int64_t value)
{
	return (struct profile_label){ .key = profile_add_string(profile, key), .num = value };
}

const char *profile_string(const struct profile *profile, uint32_t id)
{
	return interner_get(&profile->strings, id);
}

const struct profile_mapping *profile_mapping(const struct profile *profile, uint32_t id)
{
	return interner_get(&profile->mappings, id - 1);
}

unsigned int profile_mapping_flags(const struct profile *profile, uint32_t id)
{
	return profile->mapping_flags.items[id - 1];
}

const struct profile_function *profile_function(const struct profile *profile, uint32_t id)
{
	return interner_get(&profile->functions, id - 1);
}

const struct profile_location *profile_location(const struct profile *profile, uint32_t id)
{
	return interner_get(&profile->locations, id - 1);
}

size_t profile_nr_samples(const struct profile *profile)
{
	return interner_count(&profile->samples);
}

struct profile_sample profile_sample(const struct profile *profile, size_t index)
{
	const struct sample_key *key = interner_get(&profile->samples, (uint32_t)index);

	return (struct profile_sample){
		.locations = interner_get(&profile->stacks, key->stack),
		.nr_locations = interner_len(&profile->stacks, key->stack) / sizeof(uint32_t),
		.labels = interner_get(&profile->label_sets, key->label_set),
		.nr_labels = interner_len(&profile->label_sets, key->label_set) /
			     sizeof(struct profile_label),
		.values = profile->values.items + index * profile->types.len,
		.label_set = key->label_set,
	};
}

const char *profile_sample_label(const struct profile *profile, const struct profile_sample *sample,
				 const char *key)
{
	for (size_t i = 0; i < sample->nr_labels; i++) {
		const struct profile_label *label = &sample->labels[i];

		if (label->str && strcmp(profile_string(profile, label->key), key) == 0)
			return profile_string(profile, label->str);
	}
	return NULL;
}

const char *profile_sample_text(const struct profile *profile, const struct profile_sample *sample,
				const char *key, char number[PROFILE_NUMBER_SIZE])
{
	for (size_t i = 0; i < sample->nr_labels; i++) {
		const struct profile_label *label = &sample->labels[i];

		if (strcmp(profile_string(profile, label->key), key) != 0)
			continue;
		if (label->str)
			return profile_string(profile, label->str);
		snprintf(number, PROFILE_NUMBER_SIZE, "%" PRId64, label->num);
		return number;
	}
	return NULL;
}

const char *profile_location_file(const struct profile *profile,
				  const struct profile_location *location)
{
	if (!location->mapping)
		return "";
	return profile_string(profile, profile_mapping(profile, location->mapping)->filename);
}

bool profile_location_in_kernel(const struct profile *profile,
				const struct profile_location *location)
{
	const char *name = profile_location_file(profile, location);

	return strcmp(name, PROFILE_KERNEL_MAPPING) == 0 || text_starts_with(name, "[kernel:") ||
	       text_starts_with(name, "[kernel.kallsyms]");
}

const char *profile_frame_name(const struct profile *profile,
			       const struct profile_location *location, size_t line)
{
	if (line >= location->nr_lines)
		return "[unknown]";

	const struct profile_function *function =
		profile_function(profile, location->lines[line].function);
	uint32_t name = function->name ?: function->system_name;

	return name ? profile_string(profile, name) : "[unknown]";
}

int profile_find_type(const struct profile *profile, const char *type)
{
	const char *name = type ?: profile_string(profile, profile->default_type);

	for (size_t i = 0; i < profile->types.len; i++)
		if (strcmp(profile_string(profile, profile->types.items[i].type), name) == 0)
			return (int)i;
	return type ? -1 : (int)profile->types.len - 1;
}

bool profile_type_is_snapshot(const struct profile *profile, size_t type_index)
{
	return text_starts_with(profile_string(profile, profile->types.items[type_index].type),
				"inuse_");
}

bool profile_has_snapshots(const struct profile *profile)
{
	for (size_t i = 0; i < profile->types.len; i++)
		if (profile_type_is_snapshot(profile, i))
			return true;
	return false;
}

int64_t profile_total(const struct profile *profile, size_t type_index)
{
	int64_t total = 0;

	for (size_t at = type_index; at < profile->values.len; at += profile->types.len)
		total = profile_value_add(total, profile->values.items[at]);
	return total;
}

char *profile_describe_types(const struct profile *profile)
{
	struct bytes text = { 0 };

	vec_for_each(type, &profile->types) {
		const char *name = profile_string(profile, type->type);

		if (text.len)
			vec_append(&text, ", ", 2);
		vec_append(&text, name, strlen(name));
	}
	vec_push(&text, '\0');
	return (char *)text.items;
}

int profile_check_sample_size(size_t depth, size_t nr_labels, struct error *err)
{
	if (depth > PROFILE_MAX_DEPTH || nr_labels > PROFILE_MAX_LABELS)
		return error_msg(err, -EFBIG,
				 "a sample is over the limit of %d frames and %d labels",
				 PROFILE_MAX_DEPTH, PROFILE_MAX_LABELS);
	return 0;
}

int profile_check_size(const struct profile *profile, struct error *err)
{
	if (profile_nr_samples(profile) + profile->locations.entries.len +
		    profile->functions.entries.len + profile->strings.entries.len >
	    PROFILE_MAX_ENTRIES)
		return error_msg(
			err, -EFBIG,
			"the profile is over the limit of %d samples, locations and names; "
			"choose less of it",
			PROFILE_MAX_ENTRIES);
	return 0;
}
