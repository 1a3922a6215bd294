/* The frames of V8 that only their instructions explain, on x86-64. */
#pragma once

#include "runtimes/v8/bpf/walk.bpf.h"

/* The interpreter's registers, by DWARF number. */
#define V8_OFFSET_REGISTER 9
#define V8_BYTECODE_REGISTER 12

#define V8_ENTER 0xe5894855	 /* push rbp; mov rbp, rsp */
#define V8_LEAVE 0x5de58b48	 /* mov rsp, rbp; pop rbp */
#define V8_LOAD_BYTECODE 0xbc49	 /* mov r12, address */
#define V8_BASELINE_CALL_SIZE 15 /* of that and a call */
#define V8_MAX_CHECKS 32 /* bytes of checks that may come before a function makes its frame */

/* The bytes before an object can look like a call too. */
static __always_inline bool v8_is_return_address(struct scratch *s, __u64 word)
{
	return code_ends_in_call(code_word(s, word - 8)) &&
	       !(word % 8 == 1 && v8_may_be_map(code_word(s, word - 1)));
}

/* Baseline code calls a builtin to make its frame, so there are two return addresses in a row. */
static __always_inline bool v8_is_before_baseline_frame(struct scratch *s)
{
	__u64 sp = s->cursor.regs[ARCH_REG_SP];

	return (__u16)code_word(s, code_stack_word(s, sp) - V8_BASELINE_CALL_SIZE) ==
		       V8_LOAD_BYTECODE &&
	       v8_is_return_address(s, code_stack_word(s, sp + 8));
}

/* Whether the leaf, whose first byte is @opcode, has that call to come: "mov ebx, size" leads. */
__noinline int v8_is_entering_baseline(struct scratch *s, __u32 opcode)
{
	if (!s || (opcode != 0xbb && opcode != 0x49 && opcode != 0xe8))
		return false;

	__u64 start = s->cursor.pc - (opcode == 0xbb ? 0 :
				      opcode == 0x49 ? 5 :
						       V8_BASELINE_CALL_SIZE);

	return (code_word(s, start) & 0xffffffff0000ff) == ((__u64)V8_LOAD_BYTECODE << 40 | 0xbb) &&
	       (__u8)code_word(s, start + V8_BASELINE_CALL_SIZE) == 0xe8;
}

__noinline int v8_frame_state(struct scratch *s)
{
	if (!s || !code_read(V8_WALK(s)->code, V8_CODE_CHECK_BEFORE + V8_MAX_CHECKS + 8,
			     s->cursor.pc - V8_CODE_CHECK_BEFORE))
		return V8_HAS_FRAME;

	const __u64 *code = V8_WALK(s)->code;
	__u64 before = code[0], at = code[1], nr_ahead;

	if ((__u32)(at << 8 | before >> 56) == V8_ENTER)
		return V8_HAS_LINK;
	/* A return may first check how many arguments to drop: "cmp; jg +3; ret n". */
	if ((__u32)at == V8_ENTER || (at & 0xfe) == 0xc2 || before >> 32 == V8_LEAVE ||
	    (at & 0xffffff) == 0xc2037f)
		return V8_HAS_RETURN;
	if (s->code.is_in_file)
		return v8_is_before_baseline_frame(s) ? V8_HAS_LINK : V8_HAS_FRAME;
	nr_ahead = (__u32)v8_is_entering_baseline(s, at & 0xff);
	for (int i = 1; i <= V8_MAX_CHECKS / 8; i++)
		for (int bits = 0; bits < 64; bits += 8) {
			__u64 word = bits ? code[i] >> bits | code[i + 1] << (64 - bits) : code[i];

			/* Without a branch, which the verifier would have to follow both ways. */
			nr_ahead |= (((__u64)(__u32)word ^ V8_ENTER) - 1) >> 63;
			barrier_var(nr_ahead);
		}
	return nr_ahead && v8_is_return_address(s,
						code_stack_word(s, s->cursor.regs[ARCH_REG_SP])) ?
		       V8_HAS_RETURN :
		       V8_HAS_FRAME;
}

/* Whether a builtin that runs in another's frame has the address to which it returns at hand. */
static __always_inline bool v8_knows_return(struct scratch *s)
{
	return v8_is_return_address(s, code_stack_word(s, s->cursor.regs[ARCH_REG_SP]));
}
