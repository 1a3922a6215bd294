/* The state of a walk through HotSpot's frames, and the move from one frame to its caller. */
#pragma once

#include "bpf/common/code.bpf.h"
#include "runtimes/hotspot/bpf/config.h"

#define HOTSPOT_MAX_STUB_FRAME 2048
#define HOTSPOT_MAX_ARGUMENTS (64 << 10) /* bytes, with the locals */

/* Words from an interpreted frame's frame pointer. */
#define HOTSPOT_SENDER_SP_SLOT (-1)
#define HOTSPOT_METHOD_SLOT (-3)

/* How much of its frame the leaf has. */
enum hotspot_frame_state {
	HOTSPOT_HAS_RETURN, /* only the return address */
	HOTSPOT_HAS_LINK,   /* and the caller's frame pointer below that */
	HOTSPOT_HAS_ROOM,   /* all of it, but the frame pointer is yet to be saved */
	HOTSPOT_HAS_FRAME,
};

enum hotspot_blob_class {
	HOTSPOT_BLOB_STUB,
	HOTSPOT_BLOB_JAVA,
	HOTSPOT_BLOB_NATIVE,	/* the wrapper of a native method, or an intrinsic */
	HOTSPOT_BLOB_FRAMELESS, /* it only jumps */
	HOTSPOT_BLOB_ADAPTER,	/* between the interpreter's arguments and compiled code's */
};

/* What hotspot_step() should do next. */
enum hotspot_verdict {
	HOTSPOT_GO_ON,
	HOTSPOT_DONE,
	HOTSPOT_FRAME_IS_GONE, /* or is not made yet */
};

struct hotspot_walk {
	__u64 chunk_end;   /* while in frozen frames; else 0 */
	__u64 java_sp;	   /* the stack pointer of the caller of the last Java method */
	__u64 pool;	   /* the last one, whose class has class_check */
	__u32 sure_frames; /* how many frames rest on no guess about the leaf; 0 for all */
	__u32 is_freezing;
	__u64 class_check;
	__u64 chunk, entry; /* the frozen frames, and the frame that they run under */
	__u64 blob;
	__u64 class;
	__u64 header[HOTSPOT_MAX_HEADER / 8];
	__u64 const_method[HOTSPOT_MAX_CONST_METHOD / 8];
	__u64 code[8]; /* around the leaf's instruction */
};

_Static_assert(sizeof(struct hotspot_walk) <= sizeof(__u64[CODE_STATE_WORDS]), "too big");

#define HOTSPOT_WALK(s) ((struct hotspot_walk *)(s)->code.state)
#define HOTSPOT(s) ((const struct hotspot_config *)(s)->code.config)
/* A field of the blob last found. */
#define HOTSPOT_BLOB(s, type, field)                       \
	(*(const type *)((__u8 *)HOTSPOT_WALK(s)->header + \
			 (HOTSPOT(s)->field & (HOTSPOT_MAX_HEADER - sizeof(type)))))
#define HOTSPOT_SP(s) ((s)->cursor.regs[ARCH_REG_SP])
#define HOTSPOT_FP(s) ((s)->cursor.regs[ARCH_REG_FP])

static __always_inline bool hotspot_is_code(const struct scratch *s, __u64 addr)
{
	return addr - HOTSPOT(s)->code_start < HOTSPOT(s)->code_size;
}

static __always_inline bool hotspot_is_interpreter(const struct scratch *s, __u64 addr)
{
	return addr - HOTSPOT(s)->interpreter < HOTSPOT(s)->interpreter_size;
}

static __always_inline bool hotspot_is_above(__u64 addr, __u64 sp)
{
	return addr - sp < HOTSPOT_MAX_ARGUMENTS;
}

/* Whether the frame at the frame pointer is the one whose local variables are at @locals. */
static __always_inline bool hotspot_has_locals(struct scratch *s, __u64 locals)
{
	__u64 fp = HOTSPOT_FP(s), saved = code_stack_word(s, fp - 8 * (HOTSPOT(s)->bcp_slot - 1));

	return saved && (saved == locals || fp + 8 * saved == locals);
}

/* A wrong guess at the leaf's frame shows further on, and spoils every frame after the leaf. In a
 * copy, the cause may be that the leaf's code has been replaced. */
static __always_inline bool hotspot_derail(struct scratch *s)
{
	if (HOTSPOT_WALK(s)->sure_frames)
		s->head.nr_user = HOTSPOT_WALK(s)->sure_frames - code_is_late(s);
	return code_is_stuck(s);
}

/* Only the entry frame and some stubs return to native code. */
static __always_inline bool hotspot_return(struct scratch *s, __u64 ra, __u64 sp, __u64 fp)
{
	if (!hotspot_is_code(s, ra))
		return ra ? hotspot_derail(s) : code_is_stuck(s);
	code_leave(s, ra, sp, fp);
	s->code.is_next = true;
	return false;
}

/*
 * The caller of a frame that ends at @cfa, and has the saved frame pointer below the return
 * address.
 */
static __always_inline bool hotspot_return_from(struct scratch *s, __u64 cfa, __u64 caller_sp)
{
	__u64 ra = code_stack_word(s, cfa - 8), fp = code_stack_word(s, cfa - 16);

	/* In a chunk, an interpreted frame's pointers are counts of words. */
	if (HOTSPOT_WALK(s)->chunk_end && hotspot_is_interpreter(s, ra))
		fp = cfa - 16 + fp * 8;
	return hotspot_return(s, ra, caller_sp, fp);
}
