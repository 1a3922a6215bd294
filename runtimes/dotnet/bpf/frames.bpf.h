/*
 * Where a method's frame keeps its return address, on x86-64. Small methods set no frame pointer,
 * so this reads the unwind codes that every method has. They are in the format of Windows, which
 * describes the prologue and leaves an epilogue to be recognized by its instructions.
 */
#pragma once

#include "runtimes/dotnet/bpf/walk.bpf.h"

#define DOTNET_RBP 5
#define DOTNET_MAX_UNWIND_CODES 20
#define DOTNET_MAX_POPS 6
#define DOTNET_UNWIND_CHAINED 0x20

enum dotnet_unwind_op {
	DOTNET_PUSH = 0,
	DOTNET_ALLOC_LARGE = 1,
	DOTNET_ALLOC_SMALL = 2,
	DOTNET_SET_FP = 3,
	DOTNET_SAVE = 4,
	DOTNET_SAVE_FAR = 5,
	DOTNET_SET_FP_LARGE = 11,
};

/* Undoes the next unwind code, if its instruction has run. False after the last. */
__noinline int dotnet_undo(struct scratch *s)
{
	if (!s || DOTNET_WALK(s)->at >= DOTNET_WALK(s)->unwind_head[2])
		return false;

	struct dotnet_walk *w = DOTNET_WALK(s);
	const __u16 *slot = &w->slots[w->at % DOTNET_MAX_UNWIND_SLOTS];
	__u32 op = slot[0] >> 8 & 15, info = slot[0] >> 12, wide = (__u32)slot[2] << 16 | slot[1];
	struct dotnet_site *site = &w->site;
	bool has_run = (__u8)slot[0] <= w->offset;
	__u32 grown = 0;

	w->at++;
	if (op == DOTNET_PUSH) {
		site->fp_off = has_run && info == DOTNET_RBP ? (__u32)site->ra_off : site->fp_off;
		grown = 8;
	} else if (op == DOTNET_ALLOC_SMALL) {
		grown = info * 8 + 8;
	} else if (op == DOTNET_ALLOC_LARGE) {
		grown = info ? wide : slot[1] * 8u;
		w->at += 1 + info;
	} else if (op == DOTNET_SET_FP || op == DOTNET_SET_FP_LARGE) {
		grown = -(op == DOTNET_SET_FP ? w->unwind_head[3] / 16u : wide) * 16 - site->ra_off;
		site->is_by_fp = has_run;
		w->at += op / DOTNET_SET_FP_LARGE * 2ULL;
	} else {
		/* On-stack replacement saves registers in this way, but never the frame pointer. */
		site->is_unknown |= op > DOTNET_SAVE_FAR || info == DOTNET_RBP;
		w->at += op - DOTNET_SAVE + 1;
	}
	if (has_run)
		site->ra_off = (__s32)(site->ra_off + grown);
	return true;
}

__noinline int dotnet_read_prologue(struct scratch *s)
{
	if (!s)
		return 0;

	struct dotnet_walk *w = DOTNET_WALK(s);
	__u64 info = w->base + w->function.unwind_info;

	dotnet_read(s, w->unwind_head, sizeof(w->unwind_head), info);
	dotnet_read(s, w->slots, w->unwind_head[2] % DOTNET_MAX_UNWIND_SLOTS * sizeof(*w->slots),
		    info + sizeof(w->unwind_head));
	w->at = 0;
	for (__u64 i = 0; i < DOTNET_MAX_UNWIND_CODES && dotnet_undo(s); i++)
		;
	w->site.is_unknown |= (w->unwind_head[0] & (DOTNET_UNWIND_CHAINED | 7)) != 1 ||
			      w->at != w->unwind_head[2] || w->at >= DOTNET_MAX_UNWIND_SLOTS;
	return 0;
}

/* Counts the pop at the start of the walk's bytes, and drops it. False if there is none. */
__noinline int dotnet_skip_pop(struct scratch *s)
{
	if (!s)
		return false;

	struct dotnet_walk *w = DOTNET_WALK(s);
	__u64 code = w->bytes[0], bits = (code & 0xf8ff) == 0x5841 ? 16 : 8;

	if (bits == 8 && (code & 0xf8) != 0x58)
		return false;
	if ((__u8)code == 0x58 + DOTNET_RBP)
		w->site.fp_off = (__u32)w->site.ra_off;
	w->site.ra_off += 8;
	w->bytes[0] = code >> bits | w->bytes[1] << (64 - bits);
	w->bytes[1] >>= bits;
	return true;
}

/* A return or a tail call. A switch jumps through a register too, but with no REX.W prefix. */
static __always_inline bool dotnet_is_exit(const struct dotnet_walk *w)
{
	__u64 code = w->bytes[0], bare = (code & 0xf0) == 0x40 ? code >> 8 : code;

	if ((__u8)code == 0xe9)
		return w->offset + 5 + (__u32)(code >> 8) >= w->function.end - w->function.begin;
	if ((bare & 0x38ff) == 0x20ff)
		return (bare & 0xc000) != 0xc000 || (code & 0xf8) == 0x48;
	return (__u8)code == 0xc3;
}

/* False unless the leaf has begun to take its frame down. Only an epilogue pops. */
__noinline int dotnet_read_epilogue(struct scratch *s)
{
	if (!s)
		return false;

	struct dotnet_walk *w = DOTNET_WALK(s);
	__u64 size = w->function.end - w->function.begin - w->offset;

	barrier_var(size);
	if (size > sizeof(w->bytes))
		size = sizeof(w->bytes);
	dotnet_read(s, w->bytes, size, s->cursor.pc);
	for (__u64 i = 0; i < DOTNET_MAX_POPS && dotnet_skip_pop(s); i++)
		;
	return w->site.ra_off || dotnet_is_exit(w);
}
