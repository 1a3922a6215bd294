/* Protobuf's fields, read in place. */
#pragma once

#include "base/reader.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5,
};

struct wire_field {
	uint64_t number;
	enum wire_type type;
	uint64_t value;	       /* of a varint; else 0 */
	struct reader content; /* a varint's own bytes, so that it reads as a packed list of one */
};

#define WIRE_INLINE static inline __attribute__((always_inline))

WIRE_INLINE uint64_t wire_varint(struct reader *r)
{
	const uint8_t *at = r->data + r->pos;

	if (r->len - r->pos < 3 || r->failed || (at[0] & at[1] & at[2] & 0x80))
		return reader_uleb(r);

	/* Without branches, since lengths vary at random. */
	uint64_t second = at[0] >> 7, third = second & (at[1] >> 7);

	r->pos += 1 + second + third;
	return (at[0] & 0x7f) | second * ((at[1] & 0x7f) << 7) | third * (at[2] << 14);
}

WIRE_INLINE struct wire_field wire_field(struct reader *r)
{
	uint64_t tag = wire_varint(r), len = UINT64_MAX;
	struct wire_field field = { tag >> 3, tag & 7 };
	size_t start = r->pos;

	r->failed |= !field.number;
	if (field.type == WIRE_VARINT) {
		field.value = wire_varint(r);
		field.content = (struct reader){ r->data + start, r->pos - start };
		return field;
	}
	if (field.type == WIRE_BYTES)
		len = wire_varint(r);
	else if (field.type == WIRE_FIXED64 || field.type == WIRE_FIXED32)
		len = field.type == WIRE_FIXED64 ? 8 : 4;
	r->failed |= len > r->len - r->pos;
	field.content = (struct reader){ r->data + r->pos, r->failed ? 0 : len };
	r->pos += field.content.len;
	return field;
}

/* Reads a message of varints into @values, by number. False if it is malformed. */
static inline bool wire_scalars(struct reader r, uint64_t *values, size_t count)
{
	while (reader_left(&r)) {
		struct wire_field field = wire_field(&r);

		if (field.number < count)
			values[field.number] = field.value;
	}
	return !r.failed;
}
