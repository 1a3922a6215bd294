#include "profile/pprof.h"

#include <inttypes.h>

#include "profile/gzip.h"
#include "profile/pprof.pb-c.h"
#include "profile/pprof_samples.h"

/* Two bytes of input can unpack to a hundred, so the message tree has a limit of its own. */
#define MAX_TREE_BYTES ((size_t)256 << 20)

struct decoder {
	struct arena arena; /* holds the message tree */
	bool over_limit;
	const Pprof__Profile *in;
	struct profile *out;
	bool bad_string; /* an index was outside the table */
	VEC(uint32_t) strings;
	struct map mappings, functions, locations; /* the file's ids to ours */
	VEC(struct profile_line) lines;
};

static void cleanup_decoder(struct decoder *d)
{
	arena_fini(&d->arena);
	profile_free(d->out);
	vec_fini(&d->strings);
	map_fini(&d->mappings);
	map_fini(&d->functions);
	map_fini(&d->locations);
	vec_fini(&d->lines);
}

static void *tree_alloc(void *ctx, size_t size)
{
	struct decoder *d = ctx;

	d->over_limit |= size > MAX_TREE_BYTES || d->arena.total + size > MAX_TREE_BYTES;
	return d->over_limit ? NULL : arena_alloc(&d->arena, size);
}

static void tree_free(void *ctx, void *pointer)
{
}

static uint32_t string_at(struct decoder *d, int64_t index)
{
	if ((uint64_t)index < d->strings.len)
		return d->strings.items[index];
	d->bad_string = true;
	return 0;
}

static uint32_t line_number(int64_t line)
{
	return line < 0 || line > UINT32_MAX ? 0 : (uint32_t)line;
}

static int define(struct map *ids, const char *what, uint64_t id, uint32_t ours, struct error *err)
{
	if (!id)
		return error_msg(err, -EBADMSG, "a %s has id 0", what);
	if (map_get_num(ids, id))
		return error_msg(err, -EBADMSG, "two %ss have id %" PRIu64, what, id);
	map_put_num(ids, id, ours);
	return 0;
}

static struct profile_type read_type(struct decoder *d, const Pprof__ValueType *type)
{
	return (struct profile_type){ string_at(d, type->type), string_at(d, type->unit) };
}

static int read_header(struct decoder *d, struct error *err)
{
	const Pprof__Profile *in = d->in;

	if (!in->n_string_table || in->string_table[0].len)
		return error_msg(
			err, -EBADMSG,
			"not a pprof profile, or one that is cut off: it has no string table");
	if (!in->n_sample_type || in->n_sample_type > PROFILE_MAX_TYPES)
		return error_msg(err, -EBADMSG, "the profile has %zu sample types, and not 1 to %d",
				 in->n_sample_type, PROFILE_MAX_TYPES);
	for (size_t i = 0; i < in->n_string_table; i++)
		vec_push(&d->strings,
			 profile_add_string_len(d->out, (const char *)in->string_table[i].data,
						in->string_table[i].len));
	for (size_t i = 0; i < in->n_sample_type; i++)
		vec_push(&d->out->types, read_type(d, in->sample_type[i]));
	for (size_t i = 0; i < MIN(in->n_comment, PROFILE_MAX_COMMENTS); i++)
		profile_add_comment(d->out, profile_string(d->out, string_at(d, in->comment[i])));
	if (in->period_type)
		d->out->period_type = read_type(d, in->period_type);
	d->out->period = in->period;
	d->out->default_type = string_at(d, in->default_sample_type);
	d->out->time_ns = (uint64_t)MAX(in->time_nanos, 0);
	d->out->duration_ns = (uint64_t)MAX(in->duration_nanos, 0);
	return 0;
}

static int read_mapping(struct decoder *d, const Pprof__Mapping *in, struct error *err)
{
	const struct profile_mapping mapping = {
		.start = in->memory_start,
		.limit = in->memory_limit,
		.file_off = in->file_offset,
		.filename = string_at(d, in->filename),
		.build_id = string_at(d, in->build_id),
	};
	unsigned int flags = (in->has_functions ? PROFILE_HAS_FUNCTIONS : 0) |
			     (in->has_filenames ? PROFILE_HAS_FILENAMES : 0) |
			     (in->has_line_numbers ? PROFILE_HAS_LINE_NUMBERS : 0) |
			     (in->has_inline_frames ? PROFILE_HAS_INLINE_FRAMES : 0);

	return define(&d->mappings, "mapping", in->id, profile_add_mapping(d->out, &mapping, flags),
		      err);
}

static int read_function(struct decoder *d, const Pprof__Function *in, struct error *err)
{
	const struct profile_function function = {
		.name = string_at(d, in->name),
		.system_name = string_at(d, in->system_name),
		.filename = string_at(d, in->filename),
		.start_line = line_number(in->start_line),
	};

	return define(&d->functions, "function", in->id, profile_add_function(d->out, &function),
		      err);
}

static int read_location(struct decoder *d, const Pprof__Location *in, struct error *err)
{
	d->lines.len = 0;
	for (size_t i = 0; i < in->n_line; i++) {
		uint32_t function = (uint32_t)map_get_num(&d->functions, in->line[i]->function_id);

		if (!function)
			return error_msg(err, -EBADMSG,
					 "location %" PRIu64 " names function %" PRIu64
					 ", which is missing",
					 in->id, in->line[i]->function_id);
		vec_push(&d->lines,
			 (struct profile_line){ function, line_number(in->line[i]->line) });
	}

	/* Like pprof, take a missing mapping for none. */
	uint32_t mapping = (uint32_t)map_get_num(&d->mappings, in->mapping_id);
	uint32_t id =
		profile_add_location(d->out, mapping, in->address, d->lines.items, d->lines.len);

	return define(&d->locations, "location", in->id, id, err);
}

static int read_tables(struct decoder *d, struct error *err)
{
	const Pprof__Profile *in = d->in;
	int code = 0;

	for (size_t i = 0; !code && i < in->n_mapping; i++)
		code = read_mapping(d, in->mapping[i], err);
	for (size_t i = 0; !code && i < in->n_function; i++)
		code = read_function(d, in->function[i], err);
	for (size_t i = 0; !code && i < in->n_location; i++)
		code = read_location(d, in->location[i], err);
	if (!code && d->bad_string)
		return error_msg(err, -EBADMSG, "a string index is outside the table of %zu",
				 d->strings.len);
	return code;
}

static bool is_of_kind(const struct profile *profile, const struct profile_kind_info *info)
{
	bool same =
		profile->types.len == info->nr_types || profile->types.len == info->nr_flow_types;

	for (size_t i = 0; same && i < profile->types.len; i++) {
		struct profile_type type = profile->types.items[i];

		same = strcmp(profile_string(profile, type.type), info->types[i].type) == 0 &&
		       strcmp(profile_string(profile, type.unit), info->types[i].unit) == 0;
	}
	return same;
}

int pprof_decode(const void *data, size_t len, struct profile **out, struct error *err)
{
	AUTO(bytes) struct bytes plain = { 0 };

	if (gzip_detect(data, len)) {
		if (gzip_decompress(data, len, PPROF_MAX_BYTES, &plain, err) < 0)
			return error_code(err);
		data = plain.items;
		len = plain.len;
	}

	AUTO(decoder) struct decoder d = { .out = profile_new(PROFILE_OTHER) };
	AUTO(bytes) struct bytes tables = { 0 };
	ProtobufCAllocator allocator = { tree_alloc, tree_free, &d };

	if (len <= PPROF_MAX_BYTES && pprof_samples_strip(data, len, &tables, err) < 0)
		return error_code(err);
	d.in = pprof__profile__unpack(&allocator, tables.len, tables.items);
	if (len > PPROF_MAX_BYTES || d.over_limit)
		return error_msg(err, -EFBIG,
				 "the profile is over the limit of %zu MiB, or %zu MiB in memory",
				 PPROF_MAX_BYTES >> 20, MAX_TREE_BYTES >> 20);
	if (!d.in)
		return error_msg(err, -EBADMSG, "not a pprof profile: its tables are malformed");
	if (read_header(&d, err) < 0 || read_tables(&d, err) < 0)
		return error_code(err);
	arena_fini(&d.arena);
	vec_fini(&tables);
	if (pprof_samples_read(data, len,
			       &(struct pprof_ids){ d.strings.items, d.strings.len, &d.locations },
			       d.out, err) < 0)
		return error_code(err);
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++)
		if (is_of_kind(d.out, &profile_kinds[kind]))
			d.out->kind = kind;
	*out = TAKE(d.out);
	return 0;
}
