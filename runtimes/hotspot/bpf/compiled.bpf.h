/* Steps the frames of HotSpot's compiled methods and stubs. */
#pragma once

#include "runtimes/hotspot/bpf/blobs.bpf.h"
#include ARCH_HOTSPOT_HEADER

#define HOTSPOT_YIELD_FRAME_WORDS 2 /* no other native method's wrapper has so few */

static __always_inline __u64 hotspot_prologue_left(struct scratch *s)
{
	__s64 complete = HOTSPOT(s)->complete_is_short ? HOTSPOT_BLOB(s, __s16, blob_complete) :
							 HOTSPOT_BLOB(s, __s32, blob_complete);
	__s64 left = (__s64)(HOTSPOT_BLOB_ADDRESS(s, blob_code) + complete - s->cursor.pc);

	return complete > 0 && left > 0 ? left : 0;
}

static __always_inline void hotspot_note_blob(struct scratch *s)
{
	struct hotspot_walk *w = HOTSPOT_WALK(s);
	__u64 pc = s->cursor.pc;

	push_frame(s, pc);
	if (w->class != HOTSPOT_BLOB_JAVA && w->class != HOTSPOT_BLOB_NATIVE) {
		code_note(s, w->blob, HOTSPOT_BLOB(s, __u64, blob_name), 0, HOTSPOT_STUB);
		return;
	}
	/* A frame that awaits deoptimization returns to a handler, and keeps its true address. */
	if (w->class == HOTSPOT_BLOB_JAVA && (pc + 1 == HOTSPOT_BLOB_ADDRESS(s, nmethod_deopt) ||
					      pc + 1 == HOTSPOT_BLOB_ADDRESS(s, nmethod_deopt_mh)))
		pc = code_stack_word(s, HOTSPOT_SP(s) + HOTSPOT_BLOB(s, __s32, nmethod_orig_pc)) -
		     1;

	__u32 kind = w->java_sp == HOTSPOT_SP(s) ? HOTSPOT_CALLING : HOTSPOT_COMPILED;

	code_note(s, w->blob, HOTSPOT_BLOB(s, __u32, nmethod_id), pc - w->blob,
		  kind | (code_is_leaf(s) ? CODE_HAS_FUNCTION : 0));
}

/* For a blob whose frames all have one size. Returns an enum hotspot_verdict. */
__noinline int hotspot_leave_sized(struct scratch *s, __u64 words)
{
	if (!s)
		return true;

	struct hotspot_walk *w = HOTSPOT_WALK(s);
	int state = code_is_leaf(s) ? hotspot_frame_state(s, hotspot_prologue_left(s)) :
				      HOTSPOT_HAS_FRAME;
	__u64 cfa = HOTSPOT_SP(s) + (state == HOTSPOT_HAS_RETURN ? ARCH_CALL_PUSHES :
				     state == HOTSPOT_HAS_LINK	 ? 16 :
								   8 * words + hotspot_pushed(s));

	/* A stub may have a fast path, or make its frame bit by bit. */
	if (w->class == HOTSPOT_BLOB_STUB && code_is_leaf(s) && state == HOTSPOT_HAS_FRAME &&
	    !hotspot_is_call_of_blob(s, code_stack_word(s, cfa - 8)))
		return HOTSPOT_FRAME_IS_GONE;
	if (w->class != HOTSPOT_BLOB_STUB)
		w->java_sp = cfa;
	w->is_freezing |= w->class == HOTSPOT_BLOB_NATIVE && words == HOTSPOT_YIELD_FRAME_WORDS &&
			  !w->chunk_end;
	if (w->chunk_end && cfa + 16 >= w->chunk_end)
		return hotspot_return(s, HOTSPOT(s)->return_barrier, cfa, 0);
	if (state == HOTSPOT_HAS_RETURN || state == HOTSPOT_HAS_ROOM)
		return hotspot_return(s, code_unsaved_return(s, cfa), cfa, HOTSPOT_FP(s));
	return hotspot_return_from(s, cfa, cfa);
}
