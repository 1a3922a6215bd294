/* What the V8 walker is told of a process, and what it notes of a frame. */
#pragma once

#include "bpf/abi/code.h"

/* A word with its lowest bit set points to an object, plus one. Any other is a small integer. */
#define V8_IS_OBJECT(word) ((word)&1)
#define V8_SMALL_INTEGER(word) ((__s32)((word) >> 32))

#define V8_MAP_TYPE 12
#define V8_SHARED_DATA 8 /* its bytecode, or its baseline code */
#define V8_SHARED_SIZE 64
#define V8_SCRIPT_ID 64
#define V8_SCRIPT_SIZE 72

enum v8_frame_kind {
	/* For these, code is the SharedFunctionInfo, and check is v8_function_check(). */
	V8_INTERPRETED, /* position: the offset in the bytecode, as the frame has it, or 0 */
	V8_COMPILED,	/* position: v8_code_check() */
	/* A frame with no function. check: v8_code_check(); position: the frame's type, or 0. */
	V8_CODE,
};

#define V8_FUNCTION_LOST \
	127 /* in place of a type: the frame has a function, which cannot be read */

struct v8_config {
	__u16 shared_type, oddball_type;
	__u8 function_shared, shared_script, shared_literal_id;
	__u8 code_bytecode; /* where baseline code points to its bytecode */
};

/* Whether a word can be the first of an object. */
static inline int v8_may_be_map(__u64 word)
{
	return word % 8 == 1 && word >> 16 && !(word >> 47);
}

/* Scripts are numbered, and so are the functions in each. Neither number is ever reused. */
static inline __u64 v8_function_check(__u64 script_id_word, __u32 literal_id)
{
	return (script_id_word & ~0xffffffffULL) | literal_id;
}

#define V8_CODE_CHECK_BEFORE 8

/* Of the 16 bytes around an address. Calls have relative targets, so these seldom repeat. */
static inline __u32 v8_code_check(const __u64 code[2])
{
	return (__u32)(mix(mix(0, code[0]), code[1]) >> 32);
}
