/* What the CPython walker is told of a process. */
#pragma once

#include "bpf/abi/runtime.h"

/* The same in every release. A free-threaded build has this many more bytes ahead of them. */
#define PYTHON_FREE_THREADED_HEAD 16
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_LENGTH 16   /* of a str or a bytes */
#define PYTHON_STR_HASH 24 /* -1 until it is first needed */
#define PYTHON_STR_STATE 32
#define PYTHON_BYTES_DATA 32
#define PYTHON_STR_WIDTH(state) ((state) >> 2 & 7)
#define PYTHON_STR_COMPACT 0x20
#define PYTHON_STR_ASCII 0x40
#define PYTHON_COPIES_DATA 8	   /* in a _PyCodeArray */
#define PYTHON_FIRST_ENTRY_OWNER 3 /* frames with these owners lie on the C stack */

#define PYTHON_MAX_OBJECT 256 /* how much is read of a frame or a code object */

/* Offsets of fields. Those that a release lacks are 0. */
struct python_layout {
	__u16 runtime_interpreters;
	__u16 interpreter_next, interpreter_threads;
	__u16 interpreter_id;
	__u16 thread_next, thread_id, thread_frame, thread_cframe, thread_interpreter;
	__u16 thread_base_frame; /* points to a frame that only marks the end of the chain */
	__u16 cframe_frame, cframe_previous;
	__u16 frame_previous, frame_code, frame_position, frame_entry;
	__u16 code_name, code_file, code_lines, code_first_line, code_instructions;
	/*
	 * Without the GIL, each thread runs its own copy of the instructions: which, and the array.
	 */
	__u16 frame_copy, code_copies;
	__u16 str_ascii_data;
};

/*
 * CPython gives code a serial number for its own caches, and never reuses one. Where a frame has
 * one, its symbol need be read only once. This is the offset of that number, or 0 for none.
 */
struct python_version {
	__u8 in_function; /* 3.11: the frame starts with the function's address */
	__u8 in_code;
};

struct python_config {
	__u64 runtime, code_type; /* the addresses of _PyRuntime and PyCode_Type */
	struct compiled_code compiled;
	struct python_layout layout;
	struct python_version version;
	/* From 3.13, the numbers start over if a program that embeds Python restarts it. */
	__u8 versions_may_repeat;
	__u8 minor;
	__u8 head;		    /* 0, or PYTHON_FREE_THREADED_HEAD */
	__u8 frame_size, code_size; /* up to the last field that is needed */
};

/* How far up a string's state is, from where PYTHON_STR_WIDTH() and the flags expect it. */
static inline __u32 python_state_shift(__u32 minor, __u32 head)
{
	return head && minor >= 14 ? 6 : 0;
}

/* Where a compact string that is not ASCII has its characters. */
static inline __u32 python_wide_data(__u32 minor, __u32 ascii_data)
{
	return ascii_data + (minor < 12 ? 24 : 16);
}

_Static_assert(sizeof(struct python_config) <= sizeof(__u64[RUNTIME_CONFIG_WORDS]), "too big");
