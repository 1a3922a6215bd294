#include "runtimes/dotnet/il_offsets.h"

#define FIRST_PACKED_RELEASE 10
#define FIRST_PACKED_R2R 16
#define LAST_KNOWN_RELEASE 10
#define LAST_KNOWN_R2R 16

#define HAS_PATCHPOINTS 1
#define HAS_RICH_INFO 2
#define PATCHPOINTS_FIELDS 24 /* bytes, from the number of locals to their array */
#define HAS_INSTRUMENTED_BOUNDS UINT32_MAX

/* IL offsets are stored plus 3, which leaves room for an epilogue, a prologue and no mapping. */
#define IL_BIAS 3
#define MAX_BOUNDS 65536
#define MAX_NIBBLES 11

#define R2R_MAJOR 4
#define R2R_NR_SECTIONS 12
#define R2R_SECTIONS 16
#define R2R_SECTION_SIZE 12
#define R2R_MAX_SECTIONS 64
#define R2R_DEBUG_INFO 105
#define ARRAY_BLOCK 16

/* A cursor over bits in the process, lowest first. */
struct bits {
	struct target_reader *r;
	uint64_t addr, pos;
};

static uint32_t read_bits(struct bits *in, unsigned int count)
{
	uint64_t word = target_uint(in->r, in->addr + in->pos / 8, (in->pos % 8 + count + 7) / 8);

	word >>= in->pos % 8;
	in->pos += count;
	return (uint32_t)(word & ((UINT64_C(1) << count) - 1));
}

/* Three bits to a nibble, highest first. The fourth says that more follow. */
static uint32_t read_number(struct bits *in)
{
	uint32_t value = 0, nibble = 8;

	for (int i = 0; i < MAX_NIBBLES && (nibble & 8); i++) {
		nibble = read_bits(in, 4);
		value = value << 3 | (nibble & 7);
	}
	return value;
}

static void skip_to_byte(struct bits *in)
{
	in->pos += -in->pos % 8;
}

static uint32_t search_bounds(struct bits in, bool is_packed, uint32_t code_offset)
{
	uint32_t size = read_number(&in), found = 0, at = 0;

	/* A profiler has rewritten the IL, so that it no longer fits the PDB. */
	if (!size || size == HAS_INSTRUMENTED_BOUNDS)
		return INDEX_NO_IL_OFFSET;
	read_number(&in); /* the size of the variables' records */
	skip_to_byte(&in);

	uint32_t count = read_number(&in);
	unsigned int step_bits = is_packed ? read_number(&in) % 32 + 1 : 0;
	unsigned int il_bits = is_packed ? read_number(&in) % 32 + 1 : 0;

	if (is_packed)
		skip_to_byte(&in);
	for (uint32_t i = 0; i < count && !in.r->failed; i++) {
		/* Each also says what sort of place it is: first if packed, and otherwise last. */
		in.pos += is_packed ? 2 : 0;
		at += is_packed ? read_bits(&in, step_bits) : read_number(&in);
		if (i == MAX_BOUNDS)
			return INDEX_NO_IL_OFFSET;
		if (at > code_offset)
			break;
		found = is_packed ? read_bits(&in, il_bits) : read_number(&in);
		if (!is_packed)
			read_number(&in);
	}
	return found >= IL_BIAS ? found - IL_BIAS : INDEX_NO_IL_OFFSET;
}

uint32_t il_offset_in_jitted(struct target_reader *r, uint32_t release, uint64_t debug_info,
			     uint32_t code_offset)
{
	if (!debug_info || release > LAST_KNOWN_RELEASE)
		return INDEX_NO_IL_OFFSET;

	uint8_t flags = target_u8(r, debug_info);
	uint64_t at = debug_info + 1;

	if (flags & ~(HAS_PATCHPOINTS | HAS_RICH_INFO))
		return INDEX_NO_IL_OFFSET;
	if (flags & HAS_PATCHPOINTS) {
		/* A mask of registers comes first, and from .NET 10 an address too. */
		at += release >= 10 ? 16 : 8;
		at += PATCHPOINTS_FIELDS + UINT64_C(4) * target_u32(r, at);
	}
	if (flags & HAS_RICH_INFO)
		at += UINT64_C(4) + target_u32(r, at);
	return search_bounds((struct bits){ r, at }, release >= FIRST_PACKED_RELEASE, code_offset);
}

/* The number of ones at the bottom of its first byte is the number of bytes that follow. */
static uint32_t read_unsigned(struct target_reader *r, uint64_t *at)
{
	unsigned int size = (unsigned int)__builtin_ctz(~target_u8(r, *at) | 0x10) + 1;
	uint64_t word = target_uint(r, *at, size);

	*at += size;
	return (uint32_t)(word >> (size == 5 ? 8 : size));
}

/* An element of a sparse array, or 0. Each block of the array is a binary tree. */
static uint64_t array_element(struct target_reader *r, uint64_t array, uint32_t nth)
{
	uint32_t head = read_unsigned(r, &array);
	size_t width = (size_t)1 << head % 4;

	if (nth >= head / 4)
		return 0;

	uint64_t at = array + target_uint(r, array + nth / ARRAY_BLOCK * width, width);

	for (uint32_t bit = ARRAY_BLOCK / 2; bit; bit /= 2) {
		uint64_t next = at;
		uint32_t node = read_unsigned(r, &next);

		if (node % 4 == 0)
			return node / 4 == nth % ARRAY_BLOCK ? next : 0;
		if (!(node & (nth & bit ? 2 : 1)))
			return 0;
		at = nth & bit ? at + node / 4 : next;
	}
	return at;
}

uint32_t il_offset_in_precompiled(struct target_reader *r, uint64_t base, uint64_t header,
				  uint32_t function, uint32_t code_offset)
{
	uint32_t major = target_u16(r, header + R2R_MAJOR);
	uint64_t count = target_u32(r, header + R2R_NR_SECTIONS), element = 0;

	for (uint64_t i = 0; i < MIN(count, R2R_MAX_SECTIONS) && !element; i++) {
		uint64_t section = header + R2R_SECTIONS + i * R2R_SECTION_SIZE;

		if (target_u32(r, section) == R2R_DEBUG_INFO)
			element = array_element(r, base + target_u32(r, section + 4), function);
	}
	if (!element || major > LAST_KNOWN_R2R)
		return INDEX_NO_IL_OFFSET;

	/* Methods with equal records share the first. */
	uint64_t own = element;
	uint32_t back = read_unsigned(r, &own);

	return search_bounds((struct bits){ r, back ? element - back : own },
			     major >= FIRST_PACKED_R2R, code_offset);
}
