/* Steps the frames of HotSpot's interpreter, which are linked by their frame pointers. */
#pragma once

#include "runtimes/hotspot/bpf/walk.bpf.h"
#include ARCH_HOTSPOT_HEADER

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

__noinline int hotspot_step_interpreted(struct scratch *s)
{
	if (!s)
		return HOTSPOT_DONE;

	const struct hotspot_config *config = HOTSPOT(s);
	struct hotspot_walk *w = HOTSPOT_WALK(s);
	__u64 fp = HOTSPOT_FP(s), at = s->cursor.pc - config->interpreter;
	bool is_leaf = code_is_leaf(s);
	bool in_entry = is_leaf && at >= config->entries_start && at < config->entries_end;
	enum hotspot_frame_state state = in_entry ? hotspot_entry_state(s) : HOTSPOT_HAS_FRAME;
	bool has_no_frame = state == HOTSPOT_HAS_RETURN;

	if (is_leaf && hotspot_has_left(s, at)) {
		push_frame(s, s->cursor.pc);
		code_note(s, 0, 0, 0, HOTSPOT_RETURNING);
		w->sure_frames = s->head.nr_user;
		return HOTSPOT_FRAME_IS_GONE;
	}
	if (!has_no_frame &&
	    (!(s->cursor.known & 1u << ARCH_REG_FP) || fp - HOTSPOT_SP(s) > MAX_FRAME_SIZE))
		return hotspot_derail(s);

	__u64 method = state != HOTSPOT_HAS_FRAME ?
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
