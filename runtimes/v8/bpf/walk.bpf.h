/* The state of a walk through V8's frames. */
#pragma once

#include "bpf/common/code.bpf.h"
#include "runtimes/v8/bpf/config.h"

/* Bytes from the frame pointer. */
#define V8_FRAME_TYPE (-8)
#define V8_FRAME_FUNCTION (-16)
#define V8_FRAME_BYTECODE (-32)
#define V8_FRAME_OFFSET (-40)

#define V8_MAX_STRING_LENGTH (1 << 29)

/* How much of its frame the leaf has. */
enum v8_frame_state {
	V8_HAS_FRAME,
	V8_HAS_RETURN, /* only the return address */
	V8_HAS_LINK,   /* and one word below it; the frame pointer is still the caller's */
	V8_HAS_ROOM,   /* the frame pointer is its own, but what is below it is stale */
};

enum v8_function {
	V8_NO_FUNCTION,
	V8_BAD_FUNCTION,
	V8_BUILTIN_FUNCTION,
	V8_SCRIPT_FUNCTION,
};

struct v8_walk {
	__u64 shared_map, script;
	__u32 leaf_offset; /* of the bytecode that a handler is running, or 0 */
	__u32 is_builtin;  /* the last script is none */
	__u64 shared_addr;
	__u64 shared[V8_SHARED_SIZE / 8];
	__u64 script_words[V8_SCRIPT_SIZE / 8];
	__u64 code[10]; /* around the leaf's instruction */
};

_Static_assert(sizeof(struct v8_walk) <= sizeof(__u64[CODE_STATE_WORDS]), "too big");

#define V8_WALK(s) ((struct v8_walk *)(s)->code.state)
#define V8(s) ((const struct v8_config *)(s)->code.config)
#define V8_SHARED(s, type, field)                     \
	(*(const type *)((__u8 *)V8_WALK(s)->shared + \
			 (V8(s)->field & (V8_SHARED_SIZE - sizeof(type)))))
