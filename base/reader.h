/*
 * The one cursor over untrusted bytes, little-endian. A failure sticks: later reads give 0 or
 * NULL and pos stays at the offset to report. Test `failed` in every loop, and before a value
 * sizes or indexes anything.
 */
#pragma once

#include <string.h>

#include "base/compiler.h"

struct reader {
	const uint8_t *data;
	size_t len, pos; /* pos <= len */
	bool failed;
};

static inline struct reader reader_of(const void *data, size_t len)
{
	return (struct reader){ .data = data ? data : (const void *)"", .len = data ? len : 0 };
}

static inline size_t reader_left(const struct reader *r)
{
	return r->failed ? 0 : r->len - r->pos;
}

/* The next @n bytes, or NULL. */
static inline const uint8_t *reader_take(struct reader *r, uint64_t n)
{
	r->failed |= n > r->len - r->pos; /* pos + n could wrap */
	if (r->failed)
		return NULL;
	r->pos += n;
	return r->data + (r->pos - n);
}

static inline void reader_seek(struct reader *r, uint64_t pos)
{
	r->failed |= pos > r->len;
	if (!r->failed)
		r->pos = pos;
}

/* A reader over the next @n bytes; it starts out failed if they are not there. */
static inline struct reader reader_sub(struct reader *r, uint64_t n)
{
	struct reader sub = reader_of(reader_take(r, n), n);

	sub.failed = r->failed;
	return sub;
}

/* An unsigned integer of @size bytes, at most 8. */
static inline uint64_t reader_uint(struct reader *r, size_t size)
{
	const uint8_t *bytes = reader_take(r, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

static inline uint8_t reader_u8(struct reader *r)
{
	return (uint8_t)reader_uint(r, 1);
}

static inline uint16_t reader_u16(struct reader *r)
{
	return (uint16_t)reader_uint(r, 2);
}

static inline uint32_t reader_u32(struct reader *r)
{
	return (uint32_t)reader_uint(r, 4);
}

static inline uint64_t reader_u64(struct reader *r)
{
	return reader_uint(r, 8);
}

static inline uint64_t reader_leb128(struct reader *r, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint8_t byte = reader_u8(r);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return r->failed ? 0 : value;
	}
	r->failed = true;
	return 0;
}

static inline uint64_t reader_uleb(struct reader *r)
{
	return reader_leb128(r, false);
}

static inline int64_t reader_sleb(struct reader *r)
{
	return (int64_t)reader_leb128(r, true);
}

/* A NUL-terminated string, or NULL. */
static inline const char *reader_str(struct reader *r)
{
	size_t len = strnlen((const char *)r->data + r->pos, reader_left(r));

	return (const char *)reader_take(r, len + 1);
}
