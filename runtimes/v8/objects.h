/* Reads the objects in V8's heap: their fields, types, arrays and strings. */
#pragma once

#include "process/read/target_reader.h"
#include "runtimes/v8/bpf/config.h"
#include "runtimes/v8/indexer/describe.h"

#define V8_ARRAY_DATA 16
#define V8_NO_TYPE UINT16_MAX

/* A process's heap, for one read of it. */
struct v8_heap {
	const uint16_t *constants; /* by enum v8_constant */
	struct target_reader *r;
};

static inline uint64_t v8_field(const struct v8_heap *heap, uint64_t object, uint64_t offset)
{
	return target_u64(heap->r, object - 1 + offset);
}

/* V8_NO_TYPE for a small integer. */
uint16_t v8_type(const struct v8_heap *heap, uint64_t word);
/* @type is one of the V8_TYPE constants. */
bool v8_is(const struct v8_heap *heap, uint64_t word, enum v8_constant type);
bool v8_is_string(const struct v8_heap *heap, uint64_t word);
/* Of an array, in its elements. */
uint32_t v8_length(const struct v8_heap *heap, uint64_t array);
/* A weak reference comes back as a strong one. 0 past the end. */
uint64_t v8_element(const struct v8_heap *heap, uint64_t array, uint64_t index);

/* A string whose characters lie end to end. */
struct v8_text {
	uint64_t addr;
	uint32_t len, width;
};

/* False if the string is in pieces, or its characters cannot be found. */
bool v8_flat_text(const struct v8_heap *heap, uint64_t string, struct v8_text *out);
/* As UTF-8, cut to fit; "" for what is no string. Returns @out. */
char *v8_string(const struct v8_heap *heap, uint64_t string, char *out, size_t size);
