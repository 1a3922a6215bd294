/* The frames of HotSpot that only their instructions explain, on arm64. */
#pragma once

#include "bpf/common/arm64/insn.bpf.h"
#include "runtimes/hotspot/bpf/walk.bpf.h"

/* The registers that the interpreter reserves. */
#define HOTSPOT_METHOD 12
#define HOTSPOT_BCP 22
#define HOTSPOT_LOCALS 24
#define HOTSPOT_SENDER_SP(s) ((s)->cursor.regs[HOTSPOT(s)->sender_sp_reg % ARCH_NR_REGS])

#define HOTSPOT_INSNS_BEFORE 12
#define HOTSPOT_INSNS_AHEAD 4
#define HOTSPOT_INSNS(s) ((const __u32 *)HOTSPOT_WALK(s)->code + HOTSPOT_INSNS_BEFORE)

#define HOTSPOT_DROP_ANCHOR 0x910043ff /* add sp, sp, #16 */
#define HOTSPOT_TRAMPOLINE 0x58000048  /* ldr x8, .+8 */

static __always_inline bool hotspot_read_insns(struct scratch *s, __u64 at)
{
	return code_read(HOTSPOT_WALK(s)->code, sizeof(HOTSPOT_WALK(s)->code),
			 at - 4 * HOTSPOT_INSNS_BEFORE);
}

/* @left is how many bytes of the prologue are to come, or 0. */
__noinline int hotspot_frame_state(struct scratch *s, __u64 left)
{
	if (!s || !hotspot_read_insns(s, s->cursor.pc))
		return HOTSPOT_HAS_FRAME;

	const __u32 *at = HOTSPOT_INSNS(s);
	__u64 returns = 0, has_saved = 0;

	/* Only the check for a safepoint or an exception comes between a frame's end and ret. */
	for (int i = HOTSPOT_INSNS_AHEAD - 1; i >= 0; i--)
		returns = (returns | A64_IS(at[i], A64_RET)) &
			  ~(A64_IS(at[i], A64_POP_RECORD) | A64_RAISES_SP(at[i]));
	for (int i = -HOTSPOT_INSNS_BEFORE; i < 0; i++)
		has_saved |= A64_SAVES_RECORD(at[i]) | A64_IS(at[i], A64_PUSH_RECORD);
	if (returns || at[0] == A64_PUSH_RECORD || (A64_LOWERS_SP(at[0]) & A64_SAVES_RECORD(at[1])))
		return HOTSPOT_HAS_RETURN;
	if (at[0] == A64_POP_RECORD || at[-1] == A64_PUSH_RECORD ||
	    (at[-2] == A64_PUSH_RECORD && A64_LOWERS_SP(at[0])))
		return HOTSPOT_HAS_LINK;
	if (A64_SAVES_RECORD(at[0]) & A64_LOWERS_SP(at[-1]))
		return HOTSPOT_HAS_ROOM;
	return left && !has_saved ? HOTSPOT_HAS_RETURN : HOTSPOT_HAS_FRAME;
}

/* The bytes that compiled code has pushed below its frame: C2 pushes two words to call C. */
__noinline __u64 hotspot_pushed(struct scratch *s)
{
	if (!s || HOTSPOT_WALK(s)->java_sp == HOTSPOT_SP(s) ||
	    !hotspot_read_insns(s, s->cursor.pc + !code_is_leaf(s)))
		return 0;

	const __u32 *at = HOTSPOT_INSNS(s);

	return 16 *
	       ((A64_CALLS_REGISTER(at[-1]) & A64_IS(at[0], HOTSPOT_DROP_ANCHOR)) |
		(A64_CALLS_REGISTER(at[0]) & A64_IS(at[1], HOTSPOT_DROP_ANCHOR) & code_is_leaf(s)));
}

static __always_inline __u64 hotspot_field(__u32 insn, int shift, int bits)
{
	return insn >> shift & ((1U << bits) - 1);
}

/* Whether @ra follows a call whose fixed target is in the blob. */
__noinline int hotspot_is_call_of_blob(struct scratch *s, __u64 ra)
{
	if (!s || !hotspot_is_code(s, ra) || !hotspot_read_insns(s, ra))
		return false;

	struct hotspot_walk *w = HOTSPOT_WALK(s);
	const __u32 *at = HOTSPOT_INSNS(s);
	__u64 target;

	if (A64_CALLS_FIXED(at[-1])) {
		target = ra - 4 + ((__s32)(at[-1] << 6) >> 4);
		if ((__u32)code_word(s, target) == HOTSPOT_TRAMPOLINE)
			target = code_word(s, target + 8);
	} else if (a64_is(at[-3], 0x9f000000, 0x90000000)) { /* adrp, add, blr */
		__s64 pages = (__s32)(at[-3] << 8) >> 13;

		target = ((ra - 12) & ~0xfffULL) +
			 (pages * 4 + hotspot_field(at[-3], 29, 2)) * 4096 +
			 hotspot_field(at[-2], 10, 12);
	} else { /* mov, movk, movk, blr */
		target = hotspot_field(at[-4], 5, 16) | hotspot_field(at[-3], 5, 16) << 16 |
			 hotspot_field(at[-2], 5, 16) << 32;
	}
	return target - w->blob < HOTSPOT_BLOB(s, __u32, blob_size);
}

/* Most such stubs make a frame with a frame pointer, and the rest make none. */
__noinline int hotspot_leave_unsized(struct scratch *s)
{
	if (!s)
		return true;

	__u64 sp = HOTSPOT_SP(s), fp = HOTSPOT_FP(s);
	bool is_near = (s->cursor.known & 1u << ARCH_REG_FP) && fp - sp < HOTSPOT_MAX_STUB_FRAME;
	__u64 ra = is_near ? code_stack_word(s, fp + 8) : 0;

	HOTSPOT_WALK(s)->sure_frames = s->head.nr_user;
	if (!hotspot_is_call_of_blob(s, ra)) {
		if (code_is_leaf(s) && hotspot_is_call_of_blob(s, A64_LINK(s)))
			return hotspot_return(
				s, A64_LINK(s),
				code_stack_word(s, sp + 8) == A64_LINK(s) ? sp + 16 : sp, fp);
		/* The frame pointer may be an outer frame's, unless the stub was called from C. */
		if (!ra || hotspot_is_code(s, ra) || (code_is_leaf(s) && ra != A64_LINK(s)))
			return code_is_stuck(s);
	}
	code_leave(s, ra, fp + 16, code_stack_word(s, fp));
	s->code.is_next = hotspot_is_code(s, ra);
	s->cursor.guessed = !s->code.is_next;
	return false;
}

/* An adapter may have lowered the stack pointer, which matters only to a compiled caller. */
__noinline int hotspot_leave_frameless(struct scratch *s)
{
	if (!s)
		return true;

	__u64 sp = HOTSPOT_SP(s);

	if (!code_is_leaf(s) || (HOTSPOT_WALK(s)->class == HOTSPOT_BLOB_ADAPTER &&
				 !hotspot_is_interpreter(s, A64_LINK(s)) &&
				 HOTSPOT_SENDER_SP(s) - sp - 1 < HOTSPOT_MAX_STUB_FRAME))
		return code_is_stuck(s);
	HOTSPOT_WALK(s)->java_sp = sp;
	return hotspot_return(s, A64_LINK(s), sp, HOTSPOT_FP(s));
}

/*
 * For a leaf in a method's entry. The link register keeps the return address until the frame is
 * made and the entry calls something. A callee's frame may begin above its caller's stack pointer.
 */
static __always_inline enum hotspot_frame_state hotspot_entry_state(struct scratch *s)
{
	const struct hotspot_config *config = HOTSPOT(s);
	__u64 at = A64_LINK(s) - config->interpreter;

	if ((at >= config->entries_start && at < config->entries_end) ||
	    !hotspot_is_above(HOTSPOT_SENDER_SP(s) + HOTSPOT_MAX_ARGUMENTS / 2, HOTSPOT_SP(s)))
		return HOTSPOT_HAS_FRAME;
	return HOTSPOT_HAS_RETURN;
}

/* The frame pointer is the method's own once it points at the return address. */
static __always_inline bool hotspot_leave_entry(struct scratch *s)
{
	__u64 fp = HOTSPOT_FP(s), locals = s->cursor.regs[HOTSPOT_LOCALS];

	if (hotspot_is_above(locals, fp) && code_stack_word(s, fp + 8) == A64_LINK(s) &&
	    (fp - HOTSPOT_SP(s) == 8ULL * (HOTSPOT(s)->bcp_slot + 1) ||
	     code_stack_word(s, fp + 8LL * HOTSPOT_SENDER_SP_SLOT) == HOTSPOT_SENDER_SP(s)))
		fp = code_stack_word(s, fp);
	return hotspot_return(s, A64_LINK(s), HOTSPOT_SENDER_SP(s), fp);
}

/* Whether a leaf in the interpreter has taken its frame down. */
__noinline int hotspot_has_left(struct scratch *s, __u64 at)
{
	return s && hotspot_read_insns(s, s->cursor.pc) &&
	       a64_has_popped_record(HOTSPOT_INSNS(s) - 6, 6);
}

/* The stack pointer is the caller's only at the last instruction. */
static __always_inline bool hotspot_leave_return(struct scratch *s)
{
	if (HOTSPOT_INSNS(s)[0] != A64_RET && !hotspot_is_interpreter(s, A64_LINK(s)))
		return code_is_stuck(s);
	return hotspot_return(s, A64_LINK(s), HOTSPOT_SP(s), HOTSPOT_FP(s));
}
