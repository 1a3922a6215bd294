/* Steps the frames of HotSpot's interpreter, which are linked by their frame pointers. */
#pragma once

#include "runtimes/hotspot/bpf/walk.bpf.h"

/* Words from the frame pointer. */
#define HOTSPOT_SENDER_SP_SLOT (-1)
#define HOTSPOT_METHOD_SLOT (-3)
#define HOTSPOT_MAX_ARGUMENTS (64 << 10) /* bytes, with the locals */

#define HOTSPOT_CONST(s, type, field)                            \
	(*(const type *)((__u8 *)HOTSPOT_WALK(s)->const_method + \
			 (HOTSPOT(s)->field & (HOTSPOT_MAX_CONST_METHOD - sizeof(type)))))

/*
 * The first of the two bytecode pointers that lies in the method counts. False if it is no Method.
 */
static __always_inline bool hotspot_note_method(struct scratch *s, __u64 method, __u64 bcp,
						__u64 other_bcp)
{
	const struct hotspot_config *config = HOTSPOT(s);
	struct hotspot_walk *w = HOTSPOT_WALK(s);
	__u64 const_method = code_word(s, method + config->method_const);

	if (!code_read(w->const_method, sizeof(w->const_method), const_method))
		return false;
	if (HOTSPOT_CONST(s, __u64, const_pool) != w->pool) {
		w->pool = HOTSPOT_CONST(s, __u64, const_pool);

		__u64 name = code_word(s, code_word(s, w->pool + config->pool_holder) +
						  config->class_name);

		w->class_check = code_word(s, name) ? hotspot_class_check(name, s->code.word,
									  config->symbol_mask) :
						      0;
	}
	if (!w->pool || !w->class_check)
		return false;

	__u64 start = const_method + config->const_size,
	      size = HOTSPOT_CONST(s, __u16, const_code_size);
	__u64 bci = bcp - start < size ? bcp - start : other_bcp - start;

	push_frame(s, s->cursor.pc);
	code_note(s, method,
		  hotspot_method_check(w->class_check, const_method,
				       HOTSPOT_CONST(s, __u16, const_name), size),
		  bci < size ? bci : HOTSPOT_NO_BCI, HOTSPOT_INTERPRETED | CODE_HAS_FUNCTION);
	return true;
}

static __always_inline bool hotspot_is_above(__u64 addr, __u64 sp)
{
	return addr - sp < HOTSPOT_MAX_ARGUMENTS;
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

	push_frame(s, s->cursor.pc);
	code_note(s, 0, 0, 0, HOTSPOT_RETURNING);
	HOTSPOT_WALK(s)->sure_frames = s->head.nr_user;
	if (!hotspot_is_above(caller_sp, HOTSPOT_SP(s)))
		return code_is_stuck(s);
	return hotspot_return(
		s, hotspot_is_code(s, popped) ? popped : code_stack_word(s, HOTSPOT_SP(s)),
		caller_sp, HOTSPOT_FP(s));
}

/* Whether the frame pointer is still that of the frame whose bytecode is running. */
static __always_inline bool hotspot_has_own_frame(struct scratch *s)
{
	__u64 fp = HOTSPOT_FP(s), locals = s->cursor.regs[HOTSPOT_LOCALS];
	__u64 saved = code_stack_word(s, fp - 8 * (HOTSPOT(s)->bcp_slot - 1));

	return saved && (saved == locals || fp + 8 * saved == locals);
}

/* What hotspot_step() should do next. */
enum hotspot_verdict {
	HOTSPOT_GO_ON,
	HOTSPOT_DONE,
	HOTSPOT_FRAME_IS_GONE,
};

__noinline int hotspot_step_interpreted(struct scratch *s)
{
	if (!s)
		return HOTSPOT_DONE;

	const struct hotspot_config *config = HOTSPOT(s);
	struct hotspot_walk *w = HOTSPOT_WALK(s);
	__u64 fp = HOTSPOT_FP(s), at = s->cursor.pc - config->interpreter;
	bool is_leaf = code_is_leaf(s);
	bool in_entry = is_leaf && at >= config->entries_start && at < config->entries_end;
	bool has_no_frame =
		in_entry && hotspot_is_above(s->cursor.regs[HOTSPOT_BCP], HOTSPOT_SP(s));
	bool is_half_made = in_entry && fp - HOTSPOT_SP(s) < 8ULL * config->bcp_slot;

	if (is_leaf && at >= config->bytecodes_start && !hotspot_has_own_frame(s))
		return HOTSPOT_FRAME_IS_GONE;
	if (!has_no_frame &&
	    (!(s->cursor.known & 1u << ARCH_REG_FP) || fp - HOTSPOT_SP(s) > MAX_FRAME_SIZE))
		return hotspot_derail(s);

	__u64 method = has_no_frame || is_half_made ?
			       s->cursor.regs[HOTSPOT_METHOD] :
			       code_stack_word(s, fp + 8LL * HOTSPOT_METHOD_SLOT);
	__u64 bcp = code_stack_word(s, fp - 8ULL * config->bcp_slot);

	if (!hotspot_note_method(s, method, is_leaf ? s->cursor.regs[HOTSPOT_BCP] : bcp,
				 in_entry ? 0 : bcp))
		return hotspot_derail(s);
	if (is_leaf)
		w->sure_frames = s->head.nr_user;
	if (has_no_frame)
		return hotspot_leave_entry(s);

	/* An adapter may have extended the caller's frame, so its stack pointer is saved. */
	w->java_sp = code_stack_word(s, fp + 8LL * HOTSPOT_SENDER_SP_SLOT);
	if (w->chunk_end) {
		__u64 locals = fp + 8 * code_stack_word(s, fp - 8ULL * (config->bcp_slot - 1));

		w->java_sp = locals + 8 >= w->chunk_end ? w->chunk_end : fp + 8 * w->java_sp;
		if (w->java_sp == w->chunk_end)
			return hotspot_return(s, config->return_barrier, w->java_sp, 0);
	}
	return hotspot_return_from(s, fp + 16, w->java_sp);
}
