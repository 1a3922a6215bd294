/* Straight from the bytes, as a tree of messages would take twenty times their room. */
#include "profile/pprof/pprof.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/map.h"
#include "profile/pprof/gzip.h"
#include "profile/pprof/prune.h"
#include "profile/pprof/samples.h"
#include "profile/pprof/wire.h"

/* The fields of a Profile, and of its parts, as in pprof.proto. */
enum {
	TYPE = 1,
	SAMPLE,
	MAPPING,
	LOCATION,
	FUNCTION,
	STRING,
	DROP_FRAMES,
	KEEP_FRAMES,
	TIME,
	DURATION,
	PERIOD_TYPE,
	PERIOD,
	COMMENT,
	DEFAULT_TYPE,
	NR_FIELDS
};
enum {
	ID = 1,
	MAPPING_START,
	MAPPING_LIMIT,
	MAPPING_OFFSET,
	MAPPING_FILE,
	MAPPING_BUILD_ID,
	MAPPING_FLAGS,
	NR_MAPPING_FIELDS = MAPPING_FLAGS + 4
};
enum {
	FUNCTION_NAME = 2,
	FUNCTION_SYSTEM_NAME,
	FUNCTION_FILE,
	FUNCTION_LINE,
	NR_FUNCTION_FIELDS
};
enum {
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS,
	LOCATION_LINE
};

/* Where the fields of one number lie. Producers write each together, but need not. */
struct extent {
	size_t count, start, end;
};

struct decoder {
	const uint8_t *data;
	struct extent extents[NR_FIELDS];
	struct profile *out;
	bool bad_string; /* an index was outside the table */
	uint32_t drop_frames, keep_frames;
	uint32_t function_0; /* Pyroscope's .NET profiler numbers its functions from 0 */
	VEC(uint32_t) strings;
	struct pprof_id_table mappings, functions, locations;
	struct map shifts; /* by the file's mapping id: what to take off its addresses */
	VEC(struct profile_line) lines;
};

typedef int field_reader(struct decoder *d, struct wire_field *field, struct error *err);

static void cleanup_decoder(struct decoder *d)
{
	profile_free(d->out);
	vec_fini(&d->strings);
	pprof_id_table_fini(&d->mappings);
	pprof_id_table_fini(&d->functions);
	pprof_id_table_fini(&d->locations);
	map_fini(&d->shifts);
	vec_fini(&d->lines);
}

static int survey(struct decoder *d, size_t len, struct error *err)
{
	size_t count = 0;

	for (struct reader r = reader_of(d->data, len); reader_left(&r);) {
		size_t start = r.pos;
		struct wire_field field = wire_field(&r);
		struct extent *extent = &d->extents[field.number < NR_FIELDS ? field.number : 0];

		if (r.failed || (field.number <= STRING && field.type != WIRE_BYTES))
			return error_msg(
				err, -EBADMSG,
				"not a pprof profile, or one that is cut off: the field at "
				"offset %zu of %zu is not whole",
				start, len);
		if (++count > PROFILE_MAX_ENTRIES)
			return error_msg(
				err, -EFBIG,
				"the profile is over the limit of %d samples, locations and names",
				PROFILE_MAX_ENTRIES);
		*extent = (struct extent){ extent->count + 1, extent->count ? extent->start : start,
					   r.pos };
	}
	return 0;
}

static int read_each(struct decoder *d, uint64_t number, field_reader *read, struct error *err)
{
	for (struct reader r = { d->data, d->extents[number].end, d->extents[number].start };
	     reader_left(&r);) {
		size_t start = r.pos;
		struct wire_field field = wire_field(&r);

		if (field.number == number && read(d, &field, err) < 0)
			return error_wrap(err, "at offset %zu", start);
	}
	return 0;
}

static uint32_t string_at(struct decoder *d, uint64_t index)
{
	if (index < d->strings.len)
		return d->strings.items[index];
	d->bad_string = true;
	return 0;
}

static uint32_t line_number(uint64_t line)
{
	return line > UINT32_MAX ? 0 : (uint32_t)line;
}

static int malformed(const char *what, struct error *err)
{
	return error_msg(err, -EBADMSG, "a %s is malformed", what);
}

static int define(struct pprof_id_table *ids, const char *what, uint64_t id, uint32_t ours,
		  struct error *err)
{
	if (!id)
		return error_msg(err, -EBADMSG, "a %s has id 0", what);
	if (pprof_id_table_get(ids, id))
		return error_msg(err, -EBADMSG, "two %ss have id %" PRIu64, what, id);
	pprof_id_table_put(ids, id, ours);
	return 0;
}

static int read_string(struct decoder *d, struct wire_field *field, struct error *err)
{
	vec_push(&d->strings, profile_add_string_len(d->out, (const char *)field->content.data,
						     field->content.len));
	return 0;
}

static int read_type(struct decoder *d, struct wire_field *field, struct error *err)
{
	uint64_t in[3] = {};

	if (!wire_scalars(field->content, in, ARRAY_SIZE(in)))
		return malformed("type", err);

	struct profile_type type = { string_at(d, in[1]), string_at(d, in[2]) };

	if (field->number == TYPE)
		vec_push(&d->out->types, type);
	else
		d->out->period_type = type;
	return 0;
}

static int read_scalar(struct decoder *d, struct wire_field *field, struct error *err)
{
	uint64_t positive = (int64_t)field->value < 0 ? 0 : field->value;

	if (field->number == TIME)
		d->out->time_ns = positive;
	else if (field->number == DURATION)
		d->out->duration_ns = positive;
	else if (field->number == PERIOD)
		d->out->period = (int64_t)field->value;
	else if (field->number == DROP_FRAMES)
		d->drop_frames = string_at(d, field->value);
	else if (field->number == KEEP_FRAMES)
		d->keep_frames = string_at(d, field->value);
	else if (field->number == DEFAULT_TYPE)
		d->out->default_type = string_at(d, field->value);
	for (int i = 0;
	     field->number == COMMENT && reader_left(&field->content) && i < PROFILE_MAX_COMMENTS;
	     i++)
		profile_add_comment(
			d->out, profile_string(d->out, string_at(d, wire_varint(&field->content))));
	return 0;
}

static int read_mapping(struct decoder *d, struct wire_field *field, struct error *err)
{
	uint64_t in[NR_MAPPING_FIELDS] = {};
	unsigned int flags = 0;

	if (!wire_scalars(field->content, in, ARRAY_SIZE(in)))
		return malformed("mapping", err);

	bool is_shifted = in[MAPPING_START] == PPROF_LOAD_ADDRESS && !in[MAPPING_OFFSET] &&
			  (int64_t)in[MAPPING_LIMIT] > PPROF_LOAD_ADDRESS;
	uint64_t shift = is_shifted ? PPROF_LOAD_ADDRESS : 0;
	const struct profile_mapping mapping = { in[MAPPING_START] - shift,
						 in[MAPPING_LIMIT] - shift, in[MAPPING_OFFSET],
						 string_at(d, in[MAPPING_FILE]),
						 string_at(d, in[MAPPING_BUILD_ID]) };

	if (shift)
		map_put_num(&d->shifts, in[ID], shift);
	/* They are in the order of enum profile_mapping_flag. */
	for (int i = MAPPING_FLAGS; i < NR_MAPPING_FIELDS; i++)
		flags |= (unsigned int)!!in[i] << (i - MAPPING_FLAGS);
	return define(&d->mappings, "mapping", in[ID], profile_add_mapping(d->out, &mapping, flags),
		      err);
}

static int read_function(struct decoder *d, struct wire_field *field, struct error *err)
{
	uint64_t in[NR_FUNCTION_FIELDS] = {};

	if (!wire_scalars(field->content, in, ARRAY_SIZE(in)))
		return malformed("function", err);

	const struct profile_function function = { string_at(d, in[FUNCTION_NAME]),
						   string_at(d, in[FUNCTION_SYSTEM_NAME]),
						   string_at(d, in[FUNCTION_FILE]),
						   line_number(in[FUNCTION_LINE]) };
	uint32_t id = profile_add_function(d->out, &function);

	if (in[ID] || d->function_0)
		return define(&d->functions, "function", in[ID], id, err);
	d->function_0 = id;
	return 0;
}

static int read_line(struct decoder *d, struct reader r, struct error *err)
{
	uint64_t in[3] = {};

	if (!wire_scalars(r, in, ARRAY_SIZE(in)))
		return malformed("line", err);

	uint32_t function = in[1] ? pprof_id_table_get(&d->functions, in[1]) : d->function_0;

	if (!function)
		return error_msg(err, -EBADMSG,
				 "a location names function %" PRIu64 ", which is missing", in[1]);
	vec_push(&d->lines, (struct profile_line){ function, line_number(in[2]) });
	return profile_check_sample_size(d->lines.len, 0, err);
}

static int read_location(struct decoder *d, struct wire_field *field, struct error *err)
{
	uint64_t in[LOCATION_LINE] = {};

	d->lines.len = 0;
	while (reader_left(&field->content)) {
		struct wire_field part = wire_field(&field->content);

		if (part.number < LOCATION_LINE)
			in[part.number] = part.value;
		else if (part.number == LOCATION_LINE && read_line(d, part.content, err) < 0)
			return error_code(err);
	}
	if (field->content.failed)
		return malformed("location", err);

	/* Like pprof, take a missing mapping for none. */
	uint32_t mapping = pprof_id_table_get(&d->mappings, in[LOCATION_MAPPING]);
	uint64_t shift = in[LOCATION_ADDRESS] ? map_get_num(&d->shifts, in[LOCATION_MAPPING]) : 0;
	uint32_t id = profile_add_location(d->out, mapping, in[LOCATION_ADDRESS] - shift,
					   d->lines.items, d->lines.len);

	return define(&d->locations, "location", in[ID], id, err);
}

static void make_room(struct decoder *d)
{
	const struct extent *extents = d->extents;

	interner_reserve(&d->out->strings, extents[STRING].count);
	interner_reserve(&d->out->functions, extents[FUNCTION].count);
	interner_reserve(&d->out->locations, extents[LOCATION].count);
	interner_reserve(&d->out->stacks, extents[SAMPLE].count);
	interner_reserve(&d->out->samples, extents[SAMPLE].count);
	pprof_id_table_init(&d->mappings, extents[MAPPING].count);
	pprof_id_table_init(&d->functions, extents[FUNCTION].count);
	pprof_id_table_init(&d->locations, extents[LOCATION].count);
}

static int read_tables(struct decoder *d, struct error *err)
{
	/* Each refers only to those before it. */
	static const struct {
		uint64_t number;
		field_reader *read;
	} order[] = {
		{ TYPE, read_type },	       { PERIOD_TYPE, read_type },
		{ TIME, read_scalar },	       { DURATION, read_scalar },
		{ PERIOD, read_scalar },       { COMMENT, read_scalar },
		{ DEFAULT_TYPE, read_scalar }, { MAPPING, read_mapping },
		{ DROP_FRAMES, read_scalar },  { KEEP_FRAMES, read_scalar },
		{ FUNCTION, read_function },   { LOCATION, read_location },
	};

	if (read_each(d, STRING, read_string, err) < 0 || !d->strings.len || d->strings.items[0])
		return error_msg(
			err, -EBADMSG,
			"not a pprof profile, or one that is cut off: it has no string table");
	if (!d->extents[TYPE].count || d->extents[TYPE].count > PROFILE_MAX_TYPES)
		return error_msg(err, -EBADMSG, "the profile has %zu sample types, and not 1 to %d",
				 d->extents[TYPE].count, PROFILE_MAX_TYPES);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		if (read_each(d, order[i].number, order[i].read, err) < 0)
			return error_code(err);
	if (d->bad_string)
		return error_msg(
			err, -EBADMSG,
			"a string index is outside the table of %zu; the file may be cut off",
			d->strings.len);
	return 0;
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

	AUTO(decoder) struct decoder d = { data ?: "", .out = profile_new(PROFILE_OTHER) };

	if (len > PPROF_MAX_BYTES)
		return error_msg(err, -EFBIG, "the profile is over the limit of %zu MiB",
				 PPROF_MAX_BYTES >> 20);
	if (survey(&d, len, err) < 0)
		return error_code(err);
	make_room(&d);
	if (read_tables(&d, err) < 0 ||
	    pprof_samples_read(
		    (struct reader){ d.data, d.extents[SAMPLE].end, d.extents[SAMPLE].start },
		    &(struct pprof_ids){ d.strings.items, d.strings.len, &d.locations }, d.out,
		    err) < 0)
		return error_code(err);
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++)
		if (is_of_kind(d.out, &profile_kinds[kind]))
			d.out->kind = kind;
	/* pprof's default is the last type. */
	if (!d.out->default_type && profile_find_type(d.out, "cpu") >= 0 &&
	    profile_find_type(d.out, "cpu") != profile_find_type(d.out, NULL))
		d.out->default_type = profile_add_string(d.out, "cpu");
	profile_prune(&d.out, profile_string(d.out, d.drop_frames),
		      profile_string(d.out, d.keep_frames));
	*out = TAKE(d.out);
	return 0;
}
