/*
 * HotSpot's frames. All of its generated code is in the code cache: the interpreter, compiled
 * methods and stubs. Compiled code keeps data in the frame pointer, so its frames go by their size.
 */
#pragma once

#include "runtimes/hotspot/bpf/compiled.bpf.h"
#include "runtimes/hotspot/bpf/frozen.bpf.h"
#include "runtimes/hotspot/bpf/interpreter.bpf.h"

static __always_inline bool hotspot_leave_java(struct scratch *s)
{
	__u64 fp = HOTSPOT_FP(s);

	if (fp - HOTSPOT_SP(s) > MAX_FRAME_SIZE)
		return hotspot_derail(s);
	push_frame(s, s->cursor.pc);
	code_note(s, 0, 0, 0, HOTSPOT_ENTRY);
	HOTSPOT_WALK(s)->sure_frames = 0;
	code_leave(s, code_stack_word(s, fp + 8), fp + 16, code_stack_word(s, fp));
	return false;
}

__noinline int hotspot_step(struct scratch *s)
{
	if (!s)
		return true;

	struct hotspot_walk *w = HOTSPOT_WALK(s);
	__u64 ra = code_is_leaf(s) ? 1 : s->cursor.pc + 1;

	if (ra == HOTSPOT(s)->call_stub_return)
		return hotspot_leave_java(s);
	if (ra == HOTSPOT(s)->return_barrier)
		return hotspot_cross_barrier(s);
	if (hotspot_is_interpreter(s, s->cursor.pc)) {
		int verdict = hotspot_step_interpreted(s);

		return verdict == HOTSPOT_FRAME_IS_GONE ? hotspot_leave_return(s) : verdict;
	}
	if (!hotspot_is_code(s, s->cursor.pc) || !hotspot_find_blob(s)) {
		push_frame(s, s->cursor.pc);
		return hotspot_derail(s);
	}
	hotspot_note_blob(s);
	if (code_is_leaf(s))
		w->sure_frames = s->head.nr_user;

	__s64 words = HOTSPOT_BLOB(s, __s32, blob_frame_size);
	int verdict = words > 0 && w->class < HOTSPOT_BLOB_FRAMELESS ?
			      hotspot_leave_sized(s, words) :
			      HOTSPOT_FRAME_IS_GONE;

	if (verdict != HOTSPOT_FRAME_IS_GONE)
		return verdict;
	return w->class == HOTSPOT_BLOB_STUB ? hotspot_leave_unsized(s) :
					       hotspot_leave_frameless(s);
}
