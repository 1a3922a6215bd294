/* The frames of HotSpot that only their instructions explain, on x86-64. */
#pragma once

#include "runtimes/hotspot/bpf/walk.bpf.h"

/* The registers that the interpreter reserves, by DWARF number. */
#define HOTSPOT_RAX 0
#define HOTSPOT_METHOD 3
#define HOTSPOT_BCP 13 /* or the caller's stack pointer, on the way into a method */
#define HOTSPOT_LOCALS 14

#define HOTSPOT_CODE_BEFORE 16

/* Instructions, as the bytes of a little-endian word. */
#define X86_PUSH_RBP 0x55
#define X86_POP_RBP 0x5d
#define X86_RET 0xc3
#define X86_LEAVE 0xc9
#define X86_SUB_RSP_8 0xec8348 /* and one byte */
#define X86_SUB_RSP_32 0xec8148
#define X86_ADD_RSP_8 0xc48348
#define X86_ADD_RSP_32 0xc48148
#define X86_MOV_RBP_RSP 0xec8b48
#define X86_SAVE_RBP_8 0x246c8948 /* mov [rsp + byte], rbp */
#define X86_SAVE_RBP_32 0x24ac8948
#define X86_STACK_BANG 0x248489	   /* mov [rsp + offset], eax */
#define X86_CHECK_BARRIER 0x7f8141 /* cmp dword [r15 + byte], value */
#define X86_THREE(word) ((word)&0xffffff)

/* The instructions that check for a safepoint or an exception just before a return. */
static __always_inline bool hotspot_is_before_ret(__u64 at)
{
	return (__u8)at == X86_RET ||
	       ((__u8)(at >> 48) == X86_RET && ((at & 0xfdff) == 0x850f || (__u16)at == 0x0585)) ||
	       (__u32)at == ((__u32)X86_RET << 24 | 0x028541);
}

/* @before ends with the previous instruction's last byte. */
static __always_inline bool hotspot_has_sub(__u64 before)
{
	return X86_THREE(before >> 32) == X86_SUB_RSP_8 || X86_THREE(before >> 8) == X86_SUB_RSP_32;
}

static __always_inline bool hotspot_has_add(__u64 before)
{
	return X86_THREE(before >> 32) == X86_ADD_RSP_8 || X86_THREE(before >> 8) == X86_ADD_RSP_32;
}

/* @left is how many bytes of the prologue are to come, or 0. */
__noinline int hotspot_frame_state(struct scratch *s, __u64 left)
{
	if (!s || !code_read(HOTSPOT_WALK(s)->code, 24, s->cursor.pc - HOTSPOT_CODE_BEFORE))
		return HOTSPOT_HAS_FRAME;

	const struct hotspot_walk *w = HOTSPOT_WALK(s);
	__u64 before = w->code[1], at = w->code[2], last = before >> 56;
	bool is_sub = X86_THREE(at) == X86_SUB_RSP_8 || X86_THREE(at) == X86_SUB_RSP_32;

	if ((__u8)at == X86_PUSH_RBP || hotspot_is_before_ret(at) ||
	    (last == X86_POP_RBP && hotspot_has_add(before << 8)) ||
	    (last == X86_LEAVE && w->class != HOTSPOT_BLOB_JAVA && (__u8)at == 0x49))
		return HOTSPOT_HAS_RETURN;
	if ((last == X86_PUSH_RBP && (is_sub || X86_THREE(at) == X86_MOV_RBP_RSP)) ||
	    (is_sub && before >> 32 == (X86_MOV_RBP_RSP << 8 | X86_PUSH_RBP) % (1ULL << 32)) ||
	    ((__u8)at == X86_POP_RBP && hotspot_has_add(before)))
		return HOTSPOT_HAS_LINK;
	if (X86_THREE(at) == X86_STACK_BANG && (__s32)(at >> 24) < 0)
		return HOTSPOT_HAS_RETURN;
	if (!left)
		return HOTSPOT_HAS_FRAME;
	if ((__u32)at == X86_SAVE_RBP_8 || (__u32)at == X86_SAVE_RBP_32)
		return HOTSPOT_HAS_ROOM;
	/*
	 * What follows the making of the frame is the entry barrier, which ends in a short jump or
	 * call.
	 */
	if (!is_sub && (left <= 7 || X86_THREE(at) == X86_CHECK_BARRIER ||
			hotspot_has_sub(before) || (__u32)(before >> 24) == X86_SAVE_RBP_8))
		return HOTSPOT_HAS_FRAME;
	return HOTSPOT_HAS_RETURN;
}

/* The bytes that compiled code has pushed below its frame: comparing strings takes a word. */
static __always_inline __u64 hotspot_pushed(struct scratch *s)
{
	return code_is_leaf(s) && HOTSPOT_WALK(s)->class == HOTSPOT_BLOB_JAVA ? HOTSPOT_SP(s) & 8 :
										0;
}

/* Whether @ra follows a call whose fixed target is in the blob. */
static __always_inline bool hotspot_is_call_of_blob(struct scratch *s, __u64 ra)
{
	struct hotspot_walk *w = HOTSPOT_WALK(s);

	if (!hotspot_is_code(s, ra) || !code_read(w->code, 16, ra - 16))
		return false;

	/* Either "call offset", or "mov r10, target; call r10". */
	__u64 target = (__u8)(w->code[1] >> 24) == 0xe8 && w->code[1] >> 40 != 0xd2ff41 ?
			       ra + (__s32)(w->code[1] >> 32) :
			       w->code[0] >> 40 | w->code[1] << 24;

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
		if (code_is_leaf(s) && hotspot_is_call_of_blob(s, code_stack_word(s, sp)))
			return hotspot_return(s, code_stack_word(s, sp), sp + 8, fp);
		if (code_is_leaf(s) && hotspot_is_call_of_blob(s, code_stack_word(s, sp + 8)))
			return hotspot_return(s, code_stack_word(s, sp + 8), sp + 16, fp);
		/* The entry barrier pushes a word before it makes its frame. */
		if (is_near && ra == ~0ULL && hotspot_is_code(s, code_stack_word(s, fp + 16)))
			return hotspot_return(s, code_stack_word(s, fp + 16), fp + 24,
					      code_stack_word(s, fp));
		/* The frame pointer may be an outer frame's, unless the stub was called from C. */
		if (!ra || hotspot_is_code(s, ra))
			return code_is_stuck(s);
	}
	code_leave(s, ra, fp + 16, code_stack_word(s, fp));
	s->code.is_next = hotspot_is_code(s, ra);
	s->cursor.guessed = !s->code.is_next;
	return false;
}

/* An adapter moves the return address down, and leaves the caller's stack pointer in a register. */
__noinline int hotspot_leave_frameless(struct scratch *s)
{
	if (!s)
		return true;

	__u64 sp = HOTSPOT_SP(s), ra = code_stack_word(s, sp), caller_sp = sp + 8;

	if (!code_is_leaf(s))
		return code_is_stuck(s);
	if (HOTSPOT_WALK(s)->class == HOTSPOT_BLOB_ADAPTER) {
		if (s->cursor.regs[HOTSPOT_BCP] - sp < HOTSPOT_MAX_STUB_FRAME)
			caller_sp = s->cursor.regs[HOTSPOT_BCP];
		if (hotspot_is_code(s, s->cursor.regs[HOTSPOT_RAX]))
			ra = s->cursor.regs[HOTSPOT_RAX];
	}
	HOTSPOT_WALK(s)->java_sp = caller_sp;
	return hotspot_return(s, ra, caller_sp, HOTSPOT_FP(s));
}

/*
 * A method's entry pops the return address, pushes the locals, pushes it again, and then pushes the
 * frame pointer. All the while, the caller's stack pointer is in the register of the bytecode
 * pointer.
 */
static __always_inline bool hotspot_leave_entry(struct scratch *s)
{
	__u64 sp = HOTSPOT_SP(s), fp = HOTSPOT_FP(s), caller_sp = s->cursor.regs[HOTSPOT_BCP];
	__u64 top = code_stack_word(s, sp);

	if (fp - sp <= 16 && fp < caller_sp)
		return hotspot_return_from(s, fp + 16, caller_sp);
	if (top == fp && hotspot_is_code(s, code_stack_word(s, sp + 8)))
		return hotspot_return_from(s, sp + 16, caller_sp);
	return hotspot_return(s, hotspot_is_code(s, top) ? top : s->cursor.regs[HOTSPOT_RAX],
			      caller_sp, fp);
}

/* A return takes the frame down, pops the return address, and only then moves the stack pointer. */
__noinline int hotspot_leave_return(struct scratch *s)
{
	if (!s)
		return true;

	__u64 popped = s->cursor.regs[HOTSPOT_BCP], caller_sp = s->cursor.regs[HOTSPOT_METHOD];

	if (!hotspot_is_above(caller_sp, HOTSPOT_SP(s)))
		return code_is_stuck(s);
	return hotspot_return(
		s, hotspot_is_code(s, popped) ? popped : code_stack_word(s, HOTSPOT_SP(s)),
		caller_sp, HOTSPOT_FP(s));
}

/* For a leaf in a method's entry. */
static __always_inline enum hotspot_frame_state hotspot_entry_state(struct scratch *s)
{
	if (hotspot_is_above(s->cursor.regs[HOTSPOT_BCP], HOTSPOT_SP(s)))
		return HOTSPOT_HAS_RETURN;
	return HOTSPOT_FP(s) - HOTSPOT_SP(s) < 8ULL * HOTSPOT(s)->bcp_slot ? HOTSPOT_HAS_LINK :
									     HOTSPOT_HAS_FRAME;
}

/*
 * Whether a leaf, at this offset in the interpreter, has taken its frame down. A call borrows the
 * register of the local variables.
 */
static __always_inline bool hotspot_has_left(struct scratch *s, __u64 at)
{
	const struct hotspot_config *config = HOTSPOT(s);

	return at >= config->bytecodes_start &&
	       (at < config->invokes_start || at >= config->invokes_end) &&
	       !hotspot_has_locals(s, s->cursor.regs[HOTSPOT_LOCALS]);
}
