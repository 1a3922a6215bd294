/* Finds the code object that holds an address, and reads the tables that map code to source. */
#pragma once

#include "runtimes/v8/v8.h"

#define V8_NO_POSITION UINT32_MAX
#define V8_NOT_INLINED UINT32_MAX

struct v8_code {
	uint64_t object;
	uint64_t start;	 /* of its instructions */
	uint32_t offset; /* of the address, within its instructions */
	uint8_t kind;
};

/* A place in a script, and the inlined call that it is in. */
struct v8_position {
	uint32_t at, inlining;
};

/* The bytes of an array, read in order. */
struct v8_table {
	struct target_reader *r;
	uint64_t at, end;
};

/* Empty if @array is no array of bytes. */
struct v8_table v8_table_of(const struct v8_heap *heap, uint64_t array);
bool v8_table_has_more(const struct v8_table *table);
/* Seven bits in each byte, the lowest first. */
uint64_t v8_table_number(struct v8_table *table);

/* False if no code object starts within reach before @pc. */
bool v8_code_find(const struct v8_heap *heap, uint64_t pc, struct v8_code *out);
struct v8_position v8_position_unpack(uint64_t packed);
/* The last position that @table has at or before @offset. */
struct v8_position v8_position_at(const struct v8_heap *heap, uint64_t array, uint32_t offset);
/* The offset of the bytecode that baseline @code is running, or V8_NO_POSITION. */
uint32_t v8_baseline_offset(const struct v8 *v8, const struct v8_heap *heap,
			    const struct v8_code *code, uint64_t bytecode);
