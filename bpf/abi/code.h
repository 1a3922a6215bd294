/*
 * What BPF and user space exchange about generated code: the code that a JIT runtime makes, whose
 * frames lie on the machine stack among the native ones. A process's table of mappings says which
 * addresses are generated. There, the native walk hands its cursor to the runtime's walker, which
 * steps one frame and notes what code the frame was in. User space names that code later.
 */
#pragma once

#include "bpf/abi/shared.h"

/* These share their numbers with enum runtime_walker. */
enum code_walker {
	WALKER_HOTSPOT = 64,
	WALKER_V8,
	WALKER_DOTNET,
};

/* A rule's kind where the runtime's walker decides. No file's table has it. */
#define UNWIND_GENERATED NR_UNWIND_KINDS

#define CODE_CONFIG_WORDS 29

/* How to step one process's generated frames. */
struct code_table {
	__u32 seq;
	__u32 walker;
	struct process_key key;
	__u64 config[CODE_CONFIG_WORDS]; /* the walker's own */
};

/* Bits of a frame's kind. The rest are the walker's own. */
#define CODE_BY_PC 0x8000	 /* its name depends on its address too */
#define CODE_BY_THREAD 0x4000	 /* its check value is unique only within its thread */
#define CODE_HAS_FUNCTION 0x2000 /* if all else is lost, its outermost function will do */
#define CODE_KIND(kind) ((kind)&0xff)

struct code_frame {
	__u64 code;  /* the address of the runtime's record of the code */
	__u64 check; /* it changes if that address is reused */
	__u32 position;
	__u16 frame; /* which of the user frames */
	__u16 kind;
};

/* It comes ahead of a trace that has TRACE_GENERATED, and is cut after its last frame. */
struct code_stack {
	__u16 type;
	__u16 scratch;
	__u32 nr_frames;
	__u64 thread;				   /* its thread pointer, or 0 if that is unknown */
	struct code_frame frames[MAX_USER_FRAMES]; /* leaf first */
};

static inline __u64 code_stack_size(const struct code_stack *stack)
{
	return __builtin_offsetof(struct code_stack, frames) +
	       stack->nr_frames * sizeof(*stack->frames);
}

/* Within a process, frames with one such key are in one function. */
static inline __u64 code_function_key(const struct code_frame *frame, __u64 thread)
{
	return mix(mix(frame->kind & CODE_BY_THREAD ? thread : 0, frame->code), frame->check);
}

/* And frames with one such key have one name. */
static inline __u64 code_frame_key(const struct code_frame *frame, __u64 thread, __u64 pc)
{
	__u64 key =
		mix(code_function_key(frame, thread), (__u64)frame->position << 16 | frame->kind);

	return mix(key, frame->kind & CODE_BY_PC ? pc : 0);
}

#define CODE_STATE_WORDS 96

/* A walk in progress. */
struct code_walk {
	__u32 walker;	 /* 0 until the first generated frame */
	__u8 is_next;	 /* the cursor is in generated code */
	__u8 is_in_file; /* which the runtime's own file holds */
	__u8 is_new;	 /* user space may have no name for one of the frames */
	__u8 reserved;
	__u64 word;
	/* Where the walker's last step led, which tells who called the next frame. */
	__u64 caller_sp;
	__u64 config[CODE_CONFIG_WORDS];
	__u64 state[CODE_STATE_WORDS]; /* the walker's own; the first four start as zeroes */
	struct code_stack stack;
};

_Static_assert(sizeof(struct code_table) == 256, "code_table layout changed");
_Static_assert(sizeof(struct code_stack) == 16 + 24 * MAX_USER_FRAMES, "layout changed");
