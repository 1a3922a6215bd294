/*
 * The frames of a virtual thread that are still in the Java heap. After a yield, only the innermost
 * frames come back to the stack, and the last of them returns to a barrier. The rest are in a list
 * of stack chunks, which hold ordinary frames. Below those comes the carrier thread's own stack.
 */
#pragma once

#include "runtimes/hotspot/bpf/walk.bpf.h"

/* The fields of a ContinuationEntry, which lies in the frame of Continuation.enterSpecial. */
#define HOTSPOT_ENTRY_CONTINUATION 16
#define HOTSPOT_ENTRY_ARGUMENTS 32 /* in the high half: the words of the last frame's arguments */
#define HOTSPOT_ENTRY_RETURN 72
#define HOTSPOT_ENTRY_TRIES 4
#define HOTSPOT_Z_COLOUR_SHIFT 12

/* Follows a reference in the heap. False if ZGC may have moved its object. */
static __always_inline bool hotspot_read_reference(struct scratch *s, __u64 addr, __u64 *object)
{
	const struct hotspot_config *config = HOTSPOT(s);
	__u64 raw = code_word(s, addr);

	if (config->oop_size == 4)
		raw = (__u32)raw ?
			      config->oop_base + ((__u64)(__u32)raw << config->oop_shift % 64) :
			      0;
	*object = raw;
	if (!config->z_load_shift)
		return true;

	/* The address lies just above the one bit that is set among the colours. */
	__u64 shift = code_word(s, config->z_load_shift) % 64;

	*object = raw >> 16 ? raw >> shift : 0;
	return !*object || (shift > HOTSPOT_Z_COLOUR_SHIFT && (raw >> (shift - 1) & 1));
}

/* The entry lies above the last frame's arguments. */
static __always_inline __u64 hotspot_find_entry(struct scratch *s)
{
	for (__u64 pairs = 0; pairs < HOTSPOT_ENTRY_TRIES; pairs++) {
		__u64 entry = HOTSPOT_SP(s) + 16 * pairs;

		if (((code_stack_word(s, entry + HOTSPOT_ENTRY_ARGUMENTS) >> 32) + 1) / 2 ==
			    pairs &&
		    hotspot_is_code(s, code_stack_word(s, entry + HOTSPOT_ENTRY_RETURN)))
			return entry;
	}
	return 0;
}

/*
 * Moves the cursor from the barrier to the next chunk's first frame, or else to the entry's frame.
 */
__noinline int hotspot_cross_barrier(struct scratch *s)
{
	if (!s)
		return true;

	const struct hotspot_config *config = HOTSPOT(s);
	struct hotspot_walk *w = HOTSPOT_WALK(s);
	__u64 link = w->chunk + config->chunk_parent;

	/* During a yield, the frames on the stack may be in a chunk too. */
	if (!config->chunk_frames || code_is_late(s) || w->is_freezing)
		return code_is_stuck(s);
	if (!w->chunk_end) {
		w->entry = hotspot_find_entry(s);
		link = code_stack_word(s, w->entry + HOTSPOT_ENTRY_CONTINUATION) +
		       config->continuation_tail;
	}
	if (!w->entry || !hotspot_read_reference(s, link, &w->chunk))
		return code_is_stuck(s);
	if (!w->chunk) {
		w->chunk_end = 0;
		return hotspot_return(s, code_word(s, config->enter_return), w->entry, 0);
	}

	__u64 frames = w->chunk + config->chunk_frames;
	__u64 sp = frames + 8ULL * (__u32)code_word(s, w->chunk + config->chunk_sp);

	w->chunk_end = frames + 8ULL * (__u32)code_word(s, w->chunk + config->chunk_bottom);
	w->java_sp = 0;
	if (sp >= w->chunk_end)
		return hotspot_return(s, config->return_barrier, sp, 0);
	return hotspot_return_from(s, sp, sp);
}
