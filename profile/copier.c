#include "profile/copier.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/hash.h"

#define PREFETCH_AHEAD 16
#define MAX_NEW_LINES 64

static uint32_t recall(const struct id_map *ids, uint32_t id)
{
	return ids->dense ? ids->dense[id] : (uint32_t)map_get_num(&ids->sparse, id);
}

static uint32_t remember(struct id_map *ids, uint32_t id, uint32_t copy)
{
	if (ids->dense)
		ids->dense[id] = copy;
	else if (copy)
		map_put_num(&ids->sparse, id, copy);
	return copy;
}

static struct id_map id_map_for(const struct interner *table, size_t nr_samples)
{
	size_t count = interner_count(table) + 1;

	return (struct id_map){ count / 64 <= nr_samples ? xcalloc(count, sizeof(uint32_t)) :
							   NULL };
}

void copier_init(struct copier *c, const struct profile *from, struct profile *to,
		 const struct copier_edits *edits, size_t nr_samples)
{
	*c = (struct copier){ .from = from,
			      .to = to,
			      .edits = edits ? *edits : (struct copier_edits){},
			      .strings = id_map_for(&from->strings, nr_samples),
			      .mappings = id_map_for(&from->mappings, nr_samples),
			      .functions = id_map_for(&from->functions, nr_samples),
			      .locations = id_map_for(&from->locations, nr_samples),
			      .label_sets = id_map_for(&from->label_sets, nr_samples) };
}

void copier_fini(struct copier *c)
{
	struct id_map *all[] = { &c->strings, &c->mappings, &c->functions, &c->locations,
				 &c->label_sets };

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		free(all[i]->dense);
		map_fini(&all[i]->sparse);
	}
	vec_fini(&c->stack);
	vec_fini(&c->lines);
	vec_fini(&c->labels);
}

static uint32_t copy_string(struct copier *c, uint32_t id)
{
	if (!id)
		return 0;
	return recall(&c->strings, id) ?:
					 remember(&c->strings, id,
						  interner_add(&c->to->strings, profile_string(c->from, id),
							       interner_len(&c->from->strings, id)));
}

static struct profile_type copy_type(struct copier *c, struct profile_type type)
{
	type.type = copy_string(c, type.type);
	type.unit = copy_string(c, type.unit);
	return type;
}

void copier_copy_header(struct copier *c)
{
	const struct profile *from = c->from;
	struct profile *to = c->to;

	to->kind = from->kind;
	to->time_ns = from->time_ns;
	to->duration_ns = from->duration_ns;
	to->period = from->period;
	vec_for_each(type, &from->types)
		vec_push(&to->types, copy_type(c, *type));
	to->period_type = copy_type(c, from->period_type);
	to->default_type = copy_string(c, from->default_type);
}

void copier_copy_comments(struct copier *c)
{
	vec_for_each(comment, &c->from->comments)
		profile_add_comment(c->to, profile_string(c->from, *comment));
}

void copier_copy_preamble(struct copier *c)
{
	copier_copy_header(c);
	copier_copy_comments(c);
	if (interner_count(&c->from->mappings))
		copier_copy_mapping(c, 1);
}

/* How far a mapping lies from where its file's offsets would put it. */
static uint64_t slide_of(const struct copier *c, uint32_t id)
{
	const struct profile_mapping *mapping = id ? profile_mapping(c->from, id) : NULL;

	return c->edits.rebase && mapping && mapping->start < mapping->limit ?
		       mapping->start - mapping->file_off :
		       0;
}

uint32_t copier_copy_mapping(struct copier *c, uint32_t id)
{
	if (!id || recall(&c->mappings, id))
		return recall(&c->mappings, id);

	struct profile_mapping mapping = *profile_mapping(c->from, id);

	mapping.start -= slide_of(c, id);
	mapping.limit -= slide_of(c, id);
	mapping.filename = copy_string(c, mapping.filename);
	mapping.build_id = c->edits.drops_build_ids ? 0 : copy_string(c, mapping.build_id);
	return remember(&c->mappings, id,
			profile_add_mapping(c->to, &mapping, profile_mapping_flags(c->from, id)));
}

uint32_t copier_copy_function(struct copier *c, uint32_t id)
{
	if (recall(&c->functions, id))
		return recall(&c->functions, id);

	struct profile_function function = *profile_function(c->from, id);
	const char *name = profile_string(c->from, function.name ?: function.system_name);

	function.name =
		c->edits.rename_function ?
			profile_add_string(c->to, c->edits.rename_function(c->edits.ctx, name)) :
			copy_string(c, function.name);
	function.system_name = copy_string(c, function.system_name);
	function.filename = copy_string(c, function.filename);
	return remember(&c->functions, id, profile_add_function(c->to, &function));
}

static uint64_t address_of(const struct copier *c, const struct profile_location *location)
{
	return location->address ? location->address - slide_of(c, location->mapping) : 0;
}

uint32_t copier_copy_location(struct copier *c, uint32_t id)
{
	uint32_t copy = recall(&c->locations, id);

	if (copy)
		return copy;

	const struct profile_location *location = profile_location(c->from, id);
	uint64_t address = address_of(c, location);

	c->lines.len = 0;
	if (c->edits.name_location) {
		vec_reserve(&c->lines, MAX_NEW_LINES);
		c->lines.len = c->edits.name_location(c->edits.ctx, c->from, location, c->to,
						      c->lines.items, MAX_NEW_LINES);
	}
	if (!c->lines.len) {
		vec_append(&c->lines, location->lines, location->nr_lines);
		vec_for_each(line, &c->lines)
			line->function = copier_copy_function(c, line->function);
	}
	return remember(&c->locations, id,
			profile_add_location(c->to, copier_copy_mapping(c, location->mapping),
					     address, c->lines.items, c->lines.len));
}

uint32_t copier_copy_lines(struct copier *c, uint32_t id, size_t first, size_t count)
{
	const struct profile_location *location = profile_location(c->from, id);

	c->lines.len = 0;
	vec_append(&c->lines, location->lines + first, count);
	vec_for_each(line, &c->lines)
		line->function = copier_copy_function(c, line->function);
	return profile_add_location(c->to, copier_copy_mapping(c, location->mapping),
				    address_of(c, location), c->lines.items, count);
}

/* By id. */
static uint64_t *new_hashes(const struct interner *table)
{
	return xcalloc(interner_count(table) + 1, sizeof(uint64_t));
}

#define HASH_OF(key, ...) \
	hash_bytes((uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }), key)

static uint64_t *hash_locations(const struct copier *c, uint64_t key)
{
	const struct profile *from = c->from;
	AUTO(free) uint64_t *strings = new_hashes(&from->strings);
	AUTO(free) uint64_t *mappings = new_hashes(&from->mappings);
	AUTO(free) uint64_t *functions = new_hashes(&from->functions);
	uint64_t *locations = new_hashes(&from->locations);

	for (uint32_t id = 0; id < interner_count(&from->strings); id++)
		strings[id] =
			hash_bytes(profile_string(from, id), interner_len(&from->strings, id), key);
	for (uint32_t id = 1; id <= interner_count(&from->mappings); id++) {
		const struct profile_mapping *it = profile_mapping(from, id);

		mappings[id] = HASH_OF(key, it->start - slide_of(c, id), it->limit - it->start,
				       it->file_off, strings[it->filename], strings[it->build_id],
				       profile_mapping_flags(from, id));
	}
	for (uint32_t id = 1; id <= interner_count(&from->functions); id++) {
		const struct profile_function *it = profile_function(from, id);

		functions[id] = HASH_OF(key, strings[it->name], strings[it->system_name],
					strings[it->filename], it->start_line);
	}
	for (uint32_t id = 1; id <= interner_count(&from->locations); id++) {
		const struct profile_location *it = profile_location(from, id);

		locations[id] = hash_combine(mappings[it->mapping] ^ key, address_of(c, it));
		for (size_t i = 0; i < it->nr_lines; i++)
			locations[id] =
				hash_combine(locations[id] ^ functions[it->lines[i].function],
					     it->lines[i].line);
	}
	return locations;
}

void copier_copy_all_locations(struct copier *c, struct map *known, uint64_t key)
{
	AUTO(free) uint64_t *hashes = hash_locations(c, key);
	uint32_t count = interner_count(&c->from->locations);

	/* Apart, so that the processor can have many of these lookups under way. */
	for (uint32_t id = 1; id <= count; id++) {
		map_prefetch(known, hashes[MIN(id + PREFETCH_AHEAD, count)]);
		remember(&c->locations, id, (uint32_t)map_get_num(known, hashes[id]));
	}
	for (uint32_t id = 1; id <= count; id++)
		if (!recall(&c->locations, id))
			map_put_num(known, hashes[id], copier_copy_location(c, id));
}

static void add_label(struct copier *c, struct profile_label label, const char *key, bool replaces)
{
	for (const char *const *glob = c->edits.drop_keys; glob && *glob; glob++)
		if (fnmatch(*glob, key, 0) == 0)
			return;

	const char *renamed = c->edits.renames ? labels_get(c->edits.renames, key) : NULL;
	size_t kept = 0;

	label.key = profile_add_string(c->to, renamed ?: key);
	vec_for_each(other, &c->labels) {
		if (other->key == label.key && !replaces && !renamed && other->reserved)
			return;
		if (other->key != label.key || !(replaces || renamed))
			c->labels.items[kept++] = *other;
	}
	c->labels.len = kept;
	label.reserved = replaces || renamed; /* until the set is whole */
	vec_push(&c->labels, label);
}

uint32_t copier_copy_labels(struct copier *c, const struct profile_sample *sample)
{
	const struct copier_edits *edits = &c->edits;

	if (recall(&c->label_sets, sample->label_set))
		return recall(&c->label_sets, sample->label_set) - 1;

	const char *local = edits->drops_local ?
				    profile_sample_label(c->from, sample, PROFILE_LABEL_LOCAL) :
				    NULL;

	c->labels.len = 0;
	/* A value is copied only once its label is known to stay, or the profile would keep it. */
	for (size_t i = 0; i < sample->nr_labels; i++) {
		const char *key = profile_string(c->from, sample->labels[i].key);

		if (!local || !profile_label_is_local(key, local))
			add_label(c, sample->labels[i], key, false);
	}
	vec_for_each(label, &c->labels) {
		label->str = copy_string(c, label->str);
		label->unit = copy_string(c, label->unit);
	}
	for (size_t i = 0; edits->added && i < edits->added->len; i++) {
		const struct label *label = &edits->added->items[i];

		add_label(c,
			  (struct profile_label){ .str = profile_add_string(c->to, label->value) },
			  label->key, true);
	}
	if (edits->number_key)
		vec_push(&c->labels, profile_label_num(c->to, edits->number_key, edits->number));
	vec_for_each(label, &c->labels)
		label->reserved = 0;
	return remember(&c->label_sets, sample->label_set,
			profile_add_label_set(c->to, c->labels.items, c->labels.len) + 1) -
	       1;
}

size_t copier_copy_sample(struct copier *c, const struct profile_sample *sample,
			  const int64_t *values)
{
	c->stack.len = 0;
	vec_reserve(&c->stack, sample->nr_locations);
	for (size_t i = 0; i < sample->nr_locations; i++)
		c->stack.items[c->stack.len++] = copier_copy_location(c, sample->locations[i]);
	return profile_add_row(c->to, c->stack.items, c->stack.len, copier_copy_labels(c, sample),
			       values);
}
