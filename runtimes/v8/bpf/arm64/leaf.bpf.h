/* The frames of V8 that only their instructions explain, on arm64. */
#pragma once

#include "bpf/common/arm64/insn.bpf.h"
#include "runtimes/v8/bpf/walk.bpf.h"

/* The interpreter's registers. */
#define V8_OFFSET_REGISTER 19
#define V8_BYTECODE_REGISTER 20

#define V8_INSNS_BEFORE 8 /* a return drops its arguments after its frame */
#define V8_INSNS_AHEAD 12 /* checks may come before a function makes its frame */

__noinline int v8_frame_state(struct scratch *s)
{
	if (!s || !code_read(V8_WALK(s)->code, sizeof(V8_WALK(s)->code),
			     s->cursor.pc - 4 * V8_INSNS_BEFORE))
		return V8_HAS_FRAME;

	const __u32 *at = (const __u32 *)V8_WALK(s)->code + V8_INSNS_BEFORE;
	__u64 will_enter = 0;

	if (a64_has_popped_record(at - V8_INSNS_BEFORE, V8_INSNS_BEFORE) || A64_SETS_FP(at[0]))
		return V8_HAS_RETURN;
	if (A64_IS(at[-1], A64_MOV_FP_SP) | A64_IS(at[-2], A64_MOV_FP_SP))
		return V8_HAS_ROOM;
	/*
	 * A builtin may make a frame under its caller's, but a function makes one only as it
	 * starts.
	 */
	for (int i = V8_INSNS_AHEAD - 1; i >= 0; i--)
		will_enter = (will_enter | A64_SETS_FP(at[i])) & ~A64_IS(at[i], A64_RET);
	return will_enter && !s->code.is_in_file ? V8_HAS_RETURN : V8_HAS_FRAME;
}

/*
 * Whether a builtin that runs in another's frame has the address to which it returns at hand. The
 * interpreter's entry makes the frame, and until its first call the link register is that frame's.
 */
static __always_inline bool v8_knows_return(struct scratch *s)
{
	__u64 fp = s->cursor.regs[ARCH_REG_FP], slot = fp + V8_FRAME_BYTECODE;
	bool may_be_entry = slot <= s->cursor.regs[ARCH_REG_SP] ||
			    s->cursor.regs[V8_BYTECODE_REGISTER] == code_stack_word(s, slot);

	return code_is_leaf(s) && !(may_be_entry && A64_LINK(s) == code_stack_word(s, fp + 8));
}
