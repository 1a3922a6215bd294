#include "runtimes/v8/objects.h"

#include "base/text.h"

#define ARRAY_LENGTH 8
#define WEAK_BIT 2

/* The bits of a string's type. */
#define FIRST_NON_STRING 128
#define ONE_BYTE 8
#define UNCACHED 16 /* an external string that keeps no pointer to its characters */
#define SHAPE(type) ((type)&7)

enum string_shape {
	SEQUENTIAL,
	JOINED,
	EXTERNAL,
	SLICED,
	THIN = 5,
};

#define STRING_LENGTH 12
#define STRING_FIRST 16	 /* its characters, its first part, or the string that it stands for */
#define STRING_SECOND 24 /* its second part, the start of its slice, or its external characters */
#define MAX_DEPTH 32

uint16_t v8_type(const struct v8_heap *heap, uint64_t word)
{
	if (!V8_IS_OBJECT(word))
		return V8_NO_TYPE;

	uint64_t map = v8_field(heap, word, 0);

	/* While the collector moves an object, that word is its new address. The rest stays. */
	if (!V8_IS_OBJECT(map))
		map = v8_field(heap, map + 1, 0);
	return target_u16(heap->r, map - 1 + V8_MAP_TYPE);
}

bool v8_is(const struct v8_heap *heap, uint64_t word, enum v8_constant type)
{
	return heap->constants[type] && v8_type(heap, word) == heap->constants[type];
}

bool v8_is_string(const struct v8_heap *heap, uint64_t word)
{
	return v8_type(heap, word) < FIRST_NON_STRING && !heap->r->failed;
}

/* It is a small integer, or in later releases a plain one. */
uint32_t v8_length(const struct v8_heap *heap, uint64_t array)
{
	uint64_t word = v8_field(heap, array, ARRAY_LENGTH);

	return (uint32_t)word ?: (uint32_t)V8_SMALL_INTEGER(word);
}

uint64_t v8_element(const struct v8_heap *heap, uint64_t array, uint64_t index)
{
	if (index >= v8_length(heap, array))
		return 0;

	uint64_t word = v8_field(heap, array, V8_ARRAY_DATA + 8 * index);

	return V8_IS_OBJECT(word) ? word & ~(uint64_t)WEAK_BIT : word;
}

static uint32_t length_of(const struct v8_heap *heap, uint64_t string)
{
	return target_u32(heap->r, string - 1 + STRING_LENGTH);
}

bool v8_flat_text(const struct v8_heap *heap, uint64_t string, struct v8_text *out)
{
	uint64_t start = 0;

	*out = (struct v8_text){ .len = v8_is_string(heap, string) ? length_of(heap, string) : 0 };
	for (int depth = 0; depth < MAX_DEPTH && v8_is_string(heap, string); depth++) {
		uint16_t type = v8_type(heap, string);

		out->width = type & ONE_BYTE ? 1 : 2;
		out->addr = string - 1 + STRING_FIRST + start * out->width;
		if (SHAPE(type) == SEQUENTIAL)
			return true;
		if (SHAPE(type) == EXTERNAL && (type & UNCACHED))
			return false;

		uint64_t second = SHAPE(type) == THIN ? 0 : v8_field(heap, string, STRING_SECOND);

		out->addr = second + start * out->width;
		if (SHAPE(type) == EXTERNAL)
			return true;
		if (SHAPE(type) == JOINED && length_of(heap, second))
			return false;
		start += SHAPE(type) == SLICED ? (uint32_t)V8_SMALL_INTEGER(second) : 0;
		string = v8_field(heap, string, STRING_FIRST);
	}
	return false;
}

static char *put_text(const struct v8_heap *heap, struct v8_text text, char *at, const char *end)
{
	for (uint64_t i = 0; i < text.len && end - at > UTF8_MAX_CHAR && !heap->r->failed; i++) {
		uint32_t c = (uint32_t)target_uint(heap->r, text.addr + i * text.width, text.width);

		/* A pair of surrogates is one character. */
		if (c >> 10 == 0xd800 >> 10 && i + 1 < text.len)
			c = 0x10000 + ((c & 0x3ff) << 10 |
				       (target_u16(heap->r, text.addr + ++i * 2) & 0x3ff));
		at = utf8_put(at, c);
	}
	return at;
}

char *v8_string(const struct v8_heap *heap, uint64_t string, char *out, size_t size)
{
	uint64_t pending[MAX_DEPTH] = { string };
	char *at = out;
	struct v8_text text;

	for (size_t count = 1, steps = 0; count && steps < size; steps++) {
		string = pending[--count];
		if (v8_flat_text(heap, string, &text)) {
			at = put_text(heap, text, at, out + size);
		} else if (v8_is_string(heap, string) && SHAPE(v8_type(heap, string)) == JOINED &&
			   count + 2 <= MAX_DEPTH) {
			pending[count++] = v8_field(heap, string, STRING_SECOND);
			pending[count++] = v8_field(heap, string, STRING_FIRST);
		} else {
			break;
		}
	}
	*at = '\0';
	return out;
}
