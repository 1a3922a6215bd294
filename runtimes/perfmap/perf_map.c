#include "runtimes/perfmap/perf_map.h"

#include <ctype.h>

static int peek(const struct reader *r)
{
	return reader_left(r) ? r->data[r->pos] : 0;
}

/* A number and the blanks after it. The JVM and .NET write "0x", and others do not. */
static uint64_t take_hex(struct reader *r)
{
	uint64_t value = 0;

	if (reader_left(r) > 2 && memcmp(r->data + r->pos, "0x", 2) == 0)
		reader_take(r, 2);
	r->failed |= !isxdigit(peek(r));
	while (isxdigit(peek(r))) {
		int digit = tolower(reader_u8(r));

		r->failed |= value >> 60 != 0;
		value = value << 4 | (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
	}
	r->failed |= !isblank(peek(r));
	while (isblank(peek(r)))
		reader_u8(r);
	return value;
}

size_t perf_map_parse(struct reader text, struct jit_table *table)
{
	for (const uint8_t *end; (end = memchr(text.data + text.pos, '\n', reader_left(&text)));) {
		struct reader line = reader_sub(&text, (size_t)(end - text.data) - text.pos);
		uint64_t start = take_hex(&line);
		uint64_t size = take_hex(&line);

		if (reader_left(&line))
			jit_table_add(table, start, size, table->last_read_ns,
				      (const char *)line.data + line.pos, reader_left(&line));
		reader_u8(&text);
	}
	return text.pos;
}
