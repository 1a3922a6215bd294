#include "profile/pprof/samples.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "profile/pprof/wire.h"

/* With inlined ones. A small file can name one deep location very many times. */
#define MAX_FRAMES (UINT64_C(1) << 29)
#define FEW_LINES 2 /* with no more, the limit on bytes is one on frames too */
#define MAX_VARINT_BYTES 10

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

struct sample_reader {
	const struct pprof_ids *ids;
	struct profile *profile;
	uint64_t most_lines; /* of any location */
	uint64_t nr_frames;
	VEC(uint32_t) stack;
	VEC(struct profile_label) labels;
	struct bytes raw_labels;
	struct interner raw_sets;
	VEC(uint32_t) label_sets; /* by id in raw_sets */
};

void pprof_id_table_init(struct pprof_id_table *table, size_t count)
{
	*table = (struct pprof_id_table){ xcalloc(count + 1, sizeof(*table->small)), count + 1 };
}

void pprof_id_table_put(struct pprof_id_table *table, uint64_t id, uint32_t ours)
{
	if (id < table->nr_small)
		table->small[id] = ours;
	else
		map_put_num(&table->large, id, ours);
}

void pprof_id_table_fini(struct pprof_id_table *table)
{
	free(table->small);
	map_fini(&table->large);
}

static int read_locations(struct sample_reader *s, struct reader r, struct error *err)
{
	size_t len = s->stack.len;

	vec_reserve(&s->stack, MIN(r.len, PROFILE_MAX_DEPTH + 1));
	while (reader_left(&r) && len <= PROFILE_MAX_DEPTH) {
		uint64_t id = wire_varint(&r);
		uint32_t ours = pprof_id_table_get(s->ids->locations, id);

		if (!ours)
			return error_msg(err, -EBADMSG,
					 "it names location %" PRIu64 ", which is missing", id);
		if (s->most_lines > FEW_LINES)
			s->nr_frames += profile_location(s->profile, ours)->nr_lines;
		s->stack.items[len++] = ours;
	}
	s->stack.len = len;
	if (s->nr_frames > MAX_FRAMES)
		return error_msg(err, -EFBIG, "the profile is over the limit of %" PRIu64 " frames",
				 MAX_FRAMES);
	return 0;
}

static int read_label(struct sample_reader *s, struct reader *r, struct error *err)
{
	uint64_t values[LABEL_UNIT + 1] = {};

	if (!wire_scalars(*r, values, ARRAY_SIZE(values)))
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
			struct wire_field field = wire_field(&r);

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
		struct wire_field field = wire_field(r);

		if (field.number == SAMPLE_LOCATION && read_locations(s, field.content, err) < 0)
			return error_code(err);
		while (field.number == SAMPLE_VALUE && reader_left(&field.content))
			values[nr_values++ % PROFILE_MAX_TYPES] =
				(int64_t)wire_varint(&field.content);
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
	return 0;
}

static void cleanup_sample_reader(struct sample_reader *s)
{
	vec_fini(&s->stack);
	vec_fini(&s->labels);
	vec_fini(&s->raw_labels);
	interner_fini(&s->raw_sets);
	vec_fini(&s->label_sets);
}

int pprof_samples_read(struct reader file, const struct pprof_ids *ids, struct profile *profile,
		       struct error *err)
{
	AUTO(sample_reader) struct sample_reader s = { ids, profile };

	for (uint32_t id = 1; id <= interner_count(&profile->locations); id++)
		s.most_lines = MAX(s.most_lines, profile_location(profile, id)->nr_lines);
	vec_reserve(&s.raw_labels, 1);
	for (struct reader r = file; reader_left(&r);) {
		size_t start = r.pos;
		struct wire_field field = wire_field(&r);

		if (field.number == PROFILE_SAMPLE && read_sample(&s, &field.content, err) < 0)
			return error_wrap(err, "the sample at offset %zu", start);
	}
	return 0;
}

static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
	if (value < 1 << 21) { /* without branches, as in wire_varint(); the caller has left room */
		uint8_t second = value >= 1 << 7, third = value >= 1 << 14;

		at[0] = (uint8_t)((value & 0x7f) | second << 7);
		at[1] = (uint8_t)((value >> 7 & 0x7f) | third << 7);
		at[2] = (uint8_t)(value >> 14);
		return at + 1 + second + third;
	}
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
