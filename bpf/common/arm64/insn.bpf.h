/* The instructions with which generated code makes and leaves its frames, on arm64. */
#pragma once

#include "bpf/common/code.bpf.h"

#define A64_RET 0xd65f03c0
#define A64_PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define A64_POP_RECORD 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define A64_MOV_FP_SP 0x910003fd

/* 1 if @insn is @value but for the bits outside @mask. The verifier has no branch to follow. */
static __always_inline __u64 a64_is(__u32 insn, __u32 mask, __u32 value)
{
	__u64 difference = (insn & mask) ^ value;

	barrier_var(difference);
	return (difference - 1) >> 63;
}

#define A64_IS(insn, value) a64_is(insn, ~0U, value)
#define A64_SAVES_RECORD(insn) a64_is(insn, 0xffc07fff, 0xa9007bfd) /* stp x29, x30, [sp, #n] */
#define A64_SETS_FP(insn) a64_is(insn, 0xffc003ff, A64_MOV_FP_SP)   /* add x29, sp, #n */
#define A64_LOWERS_SP(insn) a64_is(insn, 0xff8003ff, 0xd10003ff)    /* sub sp, sp, #n */
#define A64_RAISES_SP(insn) a64_is(insn, 0xff80001f, 0x9100001f)    /* add sp, any, #n */
#define A64_CALLS_FIXED(insn) a64_is(insn, 0xfc000000, 0x94000000)
#define A64_CALLS_REGISTER(insn) a64_is(insn, 0xfffffc1f, 0xd63f0000)
/* Control never reaches the next instruction from b, br or ret. */
#define A64_LEAVES(insn) \
	(a64_is(insn, 0xfc000000, 0x14000000) | a64_is(insn, 0xffbffc1f, 0xd61f0000))

#define A64_LINK(s) ((s)->cursor.regs[ARCH_REG_RA])

/* Whether the last of @count instructions comes straight after the popping of a frame record. */
static __always_inline bool a64_has_popped_record(const __u32 *insns, int count)
{
	__u64 has_popped = 0;

	for (int i = 0; i < count; i++)
		has_popped =
			(has_popped | A64_IS(insns[i], A64_POP_RECORD)) & ~A64_LEAVES(insns[i]);
	return has_popped;
}
