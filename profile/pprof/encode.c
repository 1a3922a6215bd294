#include "profile/pprof/pprof.h"

#include "profile/pprof/gzip.h"
#include "profile/pprof/pprof.pb-c.h"
#include "profile/pprof/samples.h"
#include "profile/transform.h"

/* The message tree lives in one arena, and borrows its strings from the profile. */

#define NEW_MESSAGE(arena, type, init)                                    \
	({                                                                \
		typeof(type) *message = arena_alloc(arena, sizeof(type)); \
		init(message);                                            \
		message;                                                  \
	})

static void *new_pointers(struct arena *arena, size_t count)
{
	return arena_alloc(arena, count * sizeof(void *));
}

static Pprof__ValueType *build_type(struct arena *arena, struct profile_type type)
{
	Pprof__ValueType *out = NEW_MESSAGE(arena, Pprof__ValueType, pprof__value_type__init);

	out->type = type.type;
	out->unit = type.unit;
	return out;
}

static uint64_t shift_of(const struct profile *profile, uint32_t id)
{
	const struct profile_mapping *mapping = id ? profile_mapping(profile, id) : NULL;

	/* A limit in the top half is a stand-in for the whole address space. */
	if (!mapping || mapping->start || mapping->file_off || (int64_t)mapping->limit <= 0)
		return 0;
	return PPROF_LOAD_ADDRESS;
}

static Pprof__Mapping *build_mapping(struct arena *arena, const struct profile *profile,
				     uint32_t id)
{
	Pprof__Mapping *out = NEW_MESSAGE(arena, Pprof__Mapping, pprof__mapping__init);
	const struct profile_mapping *mapping = profile_mapping(profile, id);
	unsigned int flags = profile_mapping_flags(profile, id);

	out->id = id;
	out->memory_start = mapping->start + shift_of(profile, id);
	out->memory_limit = mapping->limit + shift_of(profile, id);
	out->file_offset = mapping->file_off;
	out->filename = mapping->filename;
	out->build_id = mapping->build_id;
	out->has_functions = !!(flags & PROFILE_HAS_FUNCTIONS);
	out->has_filenames = !!(flags & PROFILE_HAS_FILENAMES);
	out->has_line_numbers = !!(flags & PROFILE_HAS_LINE_NUMBERS);
	out->has_inline_frames = !!(flags & PROFILE_HAS_INLINE_FRAMES);
	return out;
}

static Pprof__Location *build_location(struct arena *arena, const struct profile *profile,
				       uint32_t id)
{
	Pprof__Location *out = NEW_MESSAGE(arena, Pprof__Location, pprof__location__init);
	const struct profile_location *location = profile_location(profile, id);

	out->id = id;
	out->mapping_id = location->mapping;
	out->address =
		location->address ? location->address + shift_of(profile, location->mapping) : 0;
	out->n_line = location->nr_lines;
	out->line = new_pointers(arena, location->nr_lines);
	for (size_t i = 0; i < location->nr_lines; i++) {
		out->line[i] = NEW_MESSAGE(arena, Pprof__Line, pprof__line__init);
		out->line[i]->function_id = location->lines[i].function;
		out->line[i]->line = location->lines[i].line;
	}
	return out;
}

static Pprof__Function *build_function(struct arena *arena, const struct profile *profile,
				       uint32_t id)
{
	Pprof__Function *out = NEW_MESSAGE(arena, Pprof__Function, pprof__function__init);
	const struct profile_function *function = profile_function(profile, id);

	out->id = id;
	out->name = function->name;
	out->system_name = function->system_name;
	out->filename = function->filename;
	out->start_line = function->start_line;
	return out;
}

static void build_header(struct arena *arena, const struct profile *profile, Pprof__Profile *out)
{
	out->n_sample_type = profile->types.len;
	out->sample_type = new_pointers(arena, out->n_sample_type);
	for (size_t i = 0; i < out->n_sample_type; i++)
		out->sample_type[i] = build_type(arena, profile->types.items[i]);
	out->n_comment = profile->comments.len;
	out->comment = arena_alloc(arena, out->n_comment * sizeof(*out->comment));
	for (size_t i = 0; i < out->n_comment; i++)
		out->comment[i] = profile->comments.items[i];
	out->time_nanos = (int64_t)profile->time_ns;
	out->duration_nanos = (int64_t)profile->duration_ns;
	if (profile->period_type.type)
		out->period_type = build_type(arena, profile->period_type);
	out->period = profile->period;
	out->default_sample_type = profile->default_type;
}

static void build_tables(struct arena *arena, const struct profile *profile, Pprof__Profile *out)
{
	out->n_mapping = interner_count(&profile->mappings);
	out->mapping = new_pointers(arena, out->n_mapping);
	for (uint32_t i = 0; i < out->n_mapping; i++)
		out->mapping[i] = build_mapping(arena, profile, i + 1);
	out->n_location = interner_count(&profile->locations);
	out->location = new_pointers(arena, out->n_location);
	for (uint32_t i = 0; i < out->n_location; i++)
		out->location[i] = build_location(arena, profile, i + 1);
	out->n_function = interner_count(&profile->functions);
	out->function = new_pointers(arena, out->n_function);
	for (uint32_t i = 0; i < out->n_function; i++)
		out->function[i] = build_function(arena, profile, i + 1);
	out->n_string_table = interner_count(&profile->strings);
	out->string_table = arena_alloc(arena, out->n_string_table * sizeof(*out->string_table));
	for (uint32_t i = 0; i < out->n_string_table; i++)
		out->string_table[i] =
			(ProtobufCBinaryData){ interner_len(&profile->strings, i),
					       (uint8_t *)profile_string(profile, i) };
}

void pprof_serialize(const struct profile *profile, struct bytes *out)
{
	AUTO(arena) struct arena arena = { 0 };
	Pprof__Profile root = PPROF__PROFILE__INIT;

	build_header(&arena, profile, &root);
	build_tables(&arena, profile, &root);
	vec_reserve(out, pprof__profile__get_packed_size(&root));
	out->len += pprof__profile__pack(&root, out->items + out->len);
	pprof_samples_write(profile, out);
}

void pprof_encode(const struct profile *profile, struct bytes *out)
{
	struct profile *normal = profile_is_normal(profile) ? NULL : profile_normalize(profile);
	AUTO(bytes) struct bytes plain = { 0 };

	pprof_serialize(normal ?: profile, &plain);
	profile_free(normal);
	gzip_compress(plain.items, plain.len, out);
}
