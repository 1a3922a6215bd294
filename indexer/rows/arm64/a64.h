/* The A64 instructions that we need to know, by the Arm Architecture Reference Manual, C4. */
#pragma once

#include "base/reader.h"

#define A64_SIZE 4
#define A64_RET 0xd65f03c0
#define A64_SVC 0xd4000001

static inline uint32_t a64_bits(uint32_t insn, int low, int count)
{
	return insn >> low & ((1u << count) - 1);
}

static inline int64_t a64_signed(uint32_t insn, int low, int count)
{
	int64_t sign = INT64_C(1) << (count - 1);

	return (a64_bits(insn, low, count) ^ sign) - sign;
}

/* The register that is written, loaded or stored; and the first source, or the base. */
static inline uint32_t a64_rd(uint32_t insn)
{
	return a64_bits(insn, 0, 5);
}

static inline uint32_t a64_rn(uint32_t insn)
{
	return a64_bits(insn, 5, 5);
}

/* 0, which is undefined, outside @code. */
static inline uint32_t a64_at(struct reader code, uint64_t offset)
{
	reader_seek(&code, offset);
	return reader_u32(&code);
}

/* nop, bti, and the instructions that sign and check a return address. */
static inline bool a64_is_hint(uint32_t insn)
{
	return (insn & 0xfffff01f) == 0xd503201f;
}

static inline bool a64_is_adrp(uint32_t insn)
{
	return (insn & 0x9f000000) == 0x90000000;
}

/* What the adrp at @vaddr and the add or 64-bit ldr after it refer to; 0 for other code. */
static inline uint64_t a64_address(uint32_t adrp, uint32_t next, uint64_t vaddr)
{
	int64_t pages = a64_signed(adrp, 5, 19) * 4 + a64_bits(adrp, 29, 2);
	uint64_t page = ((vaddr >> 12) + (uint64_t)pages) << 12, low = a64_bits(next, 10, 12);

	if (!a64_is_adrp(adrp) || a64_rn(next) != a64_rd(adrp))
		return 0;
	if ((next & 0xffc00000) == 0x91000000)
		return page + low;
	return (next & 0xffc00000) == 0xf9400000 ? page + low * 8 : 0;
}

enum a64_flow {
	A64_NEXT,
	A64_BRANCH, /* to the target, or on */
	A64_JUMP,
	A64_CALL,
	A64_CALL_INDIRECT,
	A64_JUMP_INDIRECT,
	A64_RETURN,
	A64_TRAP,
};

static inline enum a64_flow a64_flow(uint32_t insn)
{
	if ((insn & 0x7c000000) == 0x14000000)
		return insn >> 31 ? A64_CALL : A64_JUMP;
	if ((insn & 0xff000000) == 0x54000000 || (insn & 0x7c000000) == 0x34000000)
		return A64_BRANCH;
	if ((insn & 0xfe000000) == 0xd6000000) {
		uint32_t op = a64_bits(insn, 21, 3);

		return op == 0 ? A64_JUMP_INDIRECT : op == 1 ? A64_CALL_INDIRECT : A64_RETURN;
	}
	/* udf and brk */
	return insn >> 16 == 0 || (insn & 0xffe0001f) == 0xd4200000 ? A64_TRAP : A64_NEXT;
}

static inline bool a64_is_call(uint32_t insn)
{
	return a64_flow(insn) == A64_CALL || a64_flow(insn) == A64_CALL_INDIRECT;
}

/* Of an A64_BRANCH, A64_JUMP or A64_CALL that is at @at. */
static inline uint64_t a64_target(uint32_t insn, uint64_t at)
{
	int64_t words = a64_flow(insn) != A64_BRANCH	  ? a64_signed(insn, 0, 26) :
			(insn & 0x7e000000) == 0x36000000 ? a64_signed(insn, 5, 14) :
							    a64_signed(insn, 5, 19);

	return at + (uint64_t)(words * A64_SIZE);
}
