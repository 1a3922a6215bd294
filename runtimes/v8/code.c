#include "runtimes/v8/code.h"

#define CODE_ALIGN 16
#define MAX_CODE_SIZE (2 << 20)
#define MAX_HEADER 128
#define STREAM_CODE 8
#define CODE_START 40
#define CODE_KIND_MASK 15
#define MAX_TABLE_SIZE (4 << 20)
#define FIRST_MAJOR_WITH_FLAG_BITS 14
#define NR_PREFIXES 4 /* the first bytecodes, which widen the next one's operands */

/* In V8 10, a code object holds its instructions. Later, they are in a stream that points to it. */
static bool code_starts_at(const struct v8_heap *heap, uint64_t addr, uint64_t pc,
			   struct v8_code *out)
{
	bool has_streams = heap->constants[V8_TYPE_STREAM];

	if (!v8_is(heap, addr + 1, has_streams ? V8_TYPE_STREAM : V8_TYPE_CODE))
		return false;
	out->object = has_streams ? v8_field(heap, addr + 1, STREAM_CODE) : addr + 1;

	uint64_t start = has_streams ? v8_field(heap, out->object, CODE_START) :
				       addr + heap->constants[V8_CODE_BODY];

	out->start = start;
	out->offset = (uint32_t)(pc - start);
	out->kind = target_u8(heap->r, out->object - 1 + heap->constants[V8_CODE_FLAGS]) &
		    CODE_KIND_MASK;
	return v8_is(heap, out->object, V8_TYPE_CODE) && start - addr <= MAX_HEADER && start <= pc;
}

/*
 * A function need not point to the code that one of its frames runs, after deoptimization or in a
 * loop that was replaced. So this looks back from the address for the start of an object.
 */
bool v8_code_find(const struct v8_heap *heap, uint64_t pc, struct v8_code *out)
{
	for (uint64_t addr = pc & ~(uint64_t)(CODE_ALIGN - 1); pc - addr < MAX_CODE_SIZE;
	     addr -= CODE_ALIGN) {
		uint64_t word = target_u64(heap->r, addr);

		if (heap->r->failed)
			break;
		if (v8_may_be_map(word) && code_starts_at(heap, addr, pc, out) && !heap->r->failed)
			return true;
		heap->r->failed = false; /* instructions can look like a pointer */
	}
	heap->r->failed = false;
	return false;
}

struct v8_table v8_table_of(const struct v8_heap *heap, uint64_t array)
{
	bool is_table = v8_is(heap, array, V8_TYPE_BYTE_ARRAY) ||
			v8_is(heap, array, V8_TYPE_TRUSTED_BYTE_ARRAY);
	uint64_t start = array - 1 + V8_ARRAY_DATA;

	return (struct v8_table){
		heap->r, start, start + (is_table ? MIN(v8_length(heap, array), MAX_TABLE_SIZE) : 0)
	};
}

bool v8_table_has_more(const struct v8_table *table)
{
	return table->at < table->end && !table->r->failed;
}

uint64_t v8_table_number(struct v8_table *table)
{
	uint64_t value = 0, byte = 0x80;

	for (int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
		byte = target_u8(table->r, table->at++);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

struct v8_position v8_position_unpack(uint64_t packed)
{
	/* The lowest bit marks a place in V8's own source. Both fields are stored plus one. */
	return (struct v8_position){ packed & 1 ? V8_NO_POSITION :
						  (uint32_t)(packed >> 1 & 0x3fffffff) - 1,
				     (uint32_t)(packed >> 31 & 0xffff) - 1 };
}

/*
 * Each entry is a step through the code, with flags in its low bits, and a zigzag change of
 * position.
 */
struct v8_position v8_position_at(const struct v8_heap *heap, uint64_t array, uint32_t offset)
{
	struct v8_table table = v8_table_of(heap, array);
	int flag_bits = heap->constants[V8_MAJOR] >= FIRST_MAJOR_WITH_FLAG_BITS ? 2 : 1;
	uint64_t packed = 0;

	for (int64_t code = -1; v8_table_has_more(&table);) {
		code += (int64_t)(v8_table_number(&table) >> flag_bits & INT32_MAX);
		if (code > offset)
			break;

		uint64_t zigzag = v8_table_number(&table);

		packed += zigzag >> 1 ^ -(zigzag & 1);
	}
	return v8_position_unpack(packed);
}

/* The table has the length of the code for the prologue, and then for each bytecode. */
uint32_t v8_baseline_offset(const struct v8 *v8, const struct v8_heap *heap,
			    const struct v8_code *code, uint64_t bytecode)
{
	struct v8_table table = v8_table_of(heap, v8_field(heap, code->object, v8->code_positions));
	uint64_t start = bytecode - 1 + heap->constants[V8_BYTECODE_DATA];
	uint32_t offset = 0;

	if (!v8->bytecode_sizes || !v8_table_has_more(&table))
		return V8_NO_POSITION;
	for (uint64_t end = v8_table_number(&table); v8_table_has_more(&table);) {
		end += v8_table_number(&table);
		if (end > code->offset)
			return offset;

		uint8_t first = target_u8(heap->r, start + offset);
		uint64_t scale = first < NR_PREFIXES ? 1 + first % 2 : 0;
		uint8_t opcode = scale ? target_u8(heap->r, start + ++offset) : first;

		offset += target_u8(heap->r,
				    v8->bytecode_sizes + scale * v8->file.nr_bytecodes + opcode);
	}
	return V8_NO_POSITION;
}
