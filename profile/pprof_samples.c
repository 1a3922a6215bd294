#include "profile/pprof_samples.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/reader.h"

/* With inlined ones. A small file can name one deep location very many times. */
#define MAX_FRAMES (UINT64_C(1) << 29)
#define MAX_VARINT_BYTES 10

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5,
};

enum field_number {
	PROFILE_SAMPLE = 2,
	SAMPLE_LOCATION = 1,
	SAMPLE_VALUE = 2,
	SAMPLE_LABEL = 3,
	LABEL_KEY = 1,
	LABEL_STR = 2,
	LABEL_NUM = 3,
	LABEL_UNIT = 4,
};

struct field {
	uint64_t number;
	enum wire_type type;
	struct reader content; /* a varint's own bytes, so that it reads as a packed list of one */
};

struct known_location {
	uint32_t id, nr_frames;
};

struct sample_reader {
	const struct pprof_ids *ids;
	struct profile *profile;
	struct known_location *by_small_id;
	size_t nr_small_ids;
	uint64_t nr_frames;
	VEC(uint32_t) stack;
	VEC(struct profile_label) labels;
	struct bytes raw_labels;
	struct interner raw_sets;
	VEC(uint32_t) label_sets; /* by id in raw_sets */
};

static inline uint64_t read_varint(struct reader *r)
{
	const uint8_t *at = r->data + r->pos;

	if (r->len - r->pos < 2 || r->failed || (at[0] & at[1] & 0x80))
		return reader_uleb(r);
	r->pos += 1 + (at[0] >> 7);
	return (at[0] & 0x7f) | (at[0] >> 7) * ((uint64_t)at[1] << 7);
}

static inline struct field read_field(struct reader *r)
{
	uint64_t tag = read_varint(r);
	struct field field = { tag >> 3, tag & 7 };
	size_t start = r->pos;

	if (field.type == WIRE_VARINT) {
		read_varint(r);
		field.content = reader_of(r->data + start, r->pos - start);
	} else {
		field.content = reader_sub(r, field.type == WIRE_BYTES	 ? read_varint(r) :
					      field.type == WIRE_FIXED64 ? 8 :
					      field.type == WIRE_FIXED32 ? 4 :
									   UINT64_MAX);
	}
	r->failed |= !field.number;
	return field;
}

int pprof_samples_strip(const void *data, size_t len, struct bytes *out, struct error *err)
{
	size_t nr_samples = 0;

	vec_reserve(out, 1);
	for (struct reader r = reader_of(data, len); reader_left(&r);) {
		size_t start = r.pos;
		struct field field = read_field(&r);

		if (r.failed)
			return error_msg(
				err, -EBADMSG,
				"not a pprof profile, or one that is cut off: the field at "
				"offset %zu of %zu is not whole",
				start, len);
		if (field.number != PROFILE_SAMPLE)
			vec_append(out, r.data + start, r.pos - start);
		else if (++nr_samples > PROFILE_MAX_ENTRIES)
			return error_msg(err, -EFBIG, "the profile is over the limit of %d samples",
					 PROFILE_MAX_ENTRIES);
	}
	return 0;
}

static struct known_location look_up(const struct sample_reader *s, uint64_t id)
{
	uint32_t ours = (uint32_t)map_get_num(s->ids->locations, id);

	return (struct known_location){ ours,
					ours ? profile_location(s->profile, ours)->nr_lines : 0 };
}

static int read_locations(struct sample_reader *s, struct reader *r, struct error *err)
{
	while (reader_left(r) && s->stack.len <= PROFILE_MAX_DEPTH) {
		uint64_t id = read_varint(r);
		struct known_location known =
			id < s->nr_small_ids ? s->by_small_id[id] : look_up(s, id);

		if (!known.id)
			return error_msg(err, -EBADMSG,
					 "it names location %" PRIu64 ", which is missing", id);
		s->nr_frames += known.nr_frames;
		vec_push(&s->stack, known.id);
	}
	if (s->nr_frames > MAX_FRAMES)
		return error_msg(err, -EFBIG, "the profile is over the limit of %" PRIu64 " frames",
				 MAX_FRAMES);
	return 0;
}

static int read_label(struct sample_reader *s, struct reader *r, struct error *err)
{
	uint64_t values[LABEL_UNIT + 1] = {};

	while (reader_left(r)) {
		struct field field = read_field(r);

		if (field.number <= LABEL_UNIT && field.type == WIRE_VARINT)
			values[field.number] = reader_uleb(&field.content);
	}
	if (r->failed)
		return error_msg(err, -EBADMSG, "a label is malformed");
	if (MAX(values[LABEL_KEY], MAX(values[LABEL_STR], values[LABEL_UNIT])) >=
	    s->ids->nr_strings)
		return error_msg(err, -EBADMSG, "a string index is outside the table of %zu",
				 s->ids->nr_strings);

	struct profile_label label = { s->ids->strings[values[LABEL_KEY]],
				       s->ids->strings[values[LABEL_STR]] };

	if (!label.str) {
		label.num = (int64_t)values[LABEL_NUM];
		label.unit = s->ids->strings[values[LABEL_UNIT]];
	}
	vec_push(&s->labels, label);
	return 0;
}

/* Samples have few sets of labels between them, so each set's bytes are read once. */
static int find_label_set(struct sample_reader *s, uint32_t *set, struct error *err)
{
	uint32_t id = interner_add(&s->raw_sets, s->raw_labels.items, s->raw_labels.len);

	if (id >= s->label_sets.len) {
		s->labels.len = 0;
		for (struct reader r = reader_of(s->raw_labels.items, s->raw_labels.len);
		     reader_left(&r);) {
			struct field field = read_field(&r);

			if (read_label(s, &field.content, err) < 0)
				return error_code(err);
		}
		vec_push(&s->label_sets,
			 profile_add_label_set(s->profile, s->labels.items, s->labels.len));
	}
	*set = s->label_sets.items[id];
	return 0;
}

static int read_sample(struct sample_reader *s, struct reader *r, struct error *err)
{
	int64_t values[PROFILE_MAX_TYPES];
	size_t nr_values = 0, nr_labels = 0;
	uint32_t label_set = 0;

	s->stack.len = s->raw_labels.len = 0;
	while (reader_left(r)) {
		size_t start = r->pos;
		struct field field = read_field(r);

		if (field.number == SAMPLE_LOCATION && read_locations(s, &field.content, err) < 0)
			return error_code(err);
		while (field.number == SAMPLE_VALUE && reader_left(&field.content))
			values[nr_values++ % PROFILE_MAX_TYPES] =
				(int64_t)read_varint(&field.content);
		if (field.number == SAMPLE_LABEL && ++nr_labels <= PROFILE_MAX_LABELS)
			vec_append(&s->raw_labels, r->data + start, r->pos - start);
		r->failed |= field.content.failed;
	}
	if (r->failed)
		return error_msg(err, -EBADMSG, "it is malformed");
	if (nr_values != s->profile->types.len)
		return error_msg(err, -EBADMSG, "it has %zu values for %zu types", nr_values,
				 s->profile->types.len);
	if (profile_check_sample_size(s->stack.len, nr_labels, err) < 0 ||
	    find_label_set(s, &label_set, err) < 0)
		return error_code(err);
	profile_add_row(s->profile, s->stack.items, s->stack.len, label_set, values);
	return profile_check_size(s->profile, err);
}

static void cleanup_sample_reader(struct sample_reader *s)
{
	free(s->by_small_id);
	vec_fini(&s->stack);
	vec_fini(&s->labels);
	vec_fini(&s->raw_labels);
	interner_fini(&s->raw_sets);
	vec_fini(&s->label_sets);
}

int pprof_samples_read(const void *data, size_t len, const struct pprof_ids *ids,
		       struct profile *profile, struct error *err)
{
	AUTO(sample_reader) struct sample_reader s = { ids, profile };

	s.nr_small_ids = ids->locations->len + 1;
	s.by_small_id = xcalloc(s.nr_small_ids, sizeof(*s.by_small_id));
	for (size_t id = 0; id < s.nr_small_ids; id++)
		s.by_small_id[id] = look_up(&s, id);
	vec_reserve(&s.raw_labels, 1);
	for (struct reader r = reader_of(data, len); reader_left(&r);) {
		size_t start = r.pos;
		struct field field = read_field(&r);

		if (field.number == PROFILE_SAMPLE && read_sample(&s, &field.content, err) < 0)
			return error_wrap(err, "the sample at offset %zu", start);
	}
	return 0;
}

static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	return at;
}

/* Makes the bytes from @start to @end a field, which takes up to six more. Returns its end. */
static inline uint8_t *wrap(uint8_t *start, uint8_t *end, enum field_number number)
{
	uint8_t head[1 + MAX_VARINT_BYTES] = { number << 3 | WIRE_BYTES };
	size_t len = (size_t)(end - start), head_len = (size_t)(put_varint(head + 1, len) - head);

	memmove(start + head_len, start, len);
	memcpy(start, head, head_len);
	return end + head_len;
}

static uint8_t *put_label(uint8_t *start, const struct profile_label *label)
{
	const uint64_t values[] = { [LABEL_KEY] = label->key,
				    [LABEL_STR] = label->str,
				    [LABEL_NUM] = (uint64_t)label->num,
				    [LABEL_UNIT] = label->unit };
	uint8_t *at = start;

	for (size_t number = 1; number < ARRAY_SIZE(values); number++)
		if (values[number])
			at = put_varint(put_varint(at, number << 3 | WIRE_VARINT), values[number]);
	return wrap(start, at, SAMPLE_LABEL);
}

void pprof_samples_write(const struct profile *profile, struct bytes *out)
{
	for (size_t index = 0; index < profile_nr_samples(profile); index++) {
		struct profile_sample sample = profile_sample(profile, index);

		vec_reserve(out, MAX_VARINT_BYTES * (sample.nr_locations + profile->types.len +
						     5 * sample.nr_labels + 3));

		uint8_t *start = out->items + out->len, *at = start;

		for (size_t i = 0; i < sample.nr_locations; i++)
			at = put_varint(at, sample.locations[i]);

		uint8_t *values = at = sample.nr_locations ? wrap(start, at, SAMPLE_LOCATION) : at;

		for (size_t i = 0; i < profile->types.len; i++)
			at = put_varint(at, (uint64_t)sample.values[i]);
		at = wrap(values, at, SAMPLE_VALUE);
		for (size_t i = 0; i < sample.nr_labels; i++)
			at = put_label(at, &sample.labels[i]);
		out->len += (size_t)(wrap(start, at, PROFILE_SAMPLE) - start);
	}
}
