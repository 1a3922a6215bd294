/* What the HotSpot walker is told of a process, and what it notes of a frame. */
#pragma once

#include "bpf/abi/code.h"

#define HOTSPOT_MAX_HEAPS 4
#define HOTSPOT_MAX_HEADER 512 /* how much is read of a code blob, with its block's header */
#define HOTSPOT_MAX_CONST_METHOD 64

enum hotspot_frame_kind {
	HOTSPOT_INTERPRETED, /* code: its Method; position: the bytecode index */
	/* For these, code is the blob, and position the offset in it. */
	HOTSPOT_COMPILED,  /* check: the compile id. It may be at any instruction. */
	HOTSPOT_CALLING,   /* the same, at a call of a Java method, where there must be a PcDesc */
	HOTSPOT_STUB,	   /* check: the address of its name */
	HOTSPOT_ENTRY,	   /* where C++ calls Java */
	HOTSPOT_RETURNING, /* the interpreter, between two frames */
};

#define HOTSPOT_NO_BCI 0xffffffff

struct hotspot_config {
	__u64 code_start, code_size; /* of all the code heaps */
	struct {
		__u64 start;	   /* ascending; unused ones are at the highest address */
		__u64 segment_map; /* for each segment, how far back to look for its block */
	} heaps[HOTSPOT_MAX_HEAPS];
	__u64 interpreter;
	/* Offsets in the interpreter. Its entries make a method's frame. */
	__u32 interpreter_size, entries_start, entries_end, bytecodes_start;
	__u32 invokes_start, invokes_end;
	__u64 call_stub_return;
	__u64 symbol_mask; /* of a Symbol's first word: all but its reference count */

	/* Virtual threads. With no chunk_frames, a stack ends at the barrier. */
	__u64 return_barrier;
	__u64 enter_return; /* the address of the address to which a virtual thread returns */
	__u64 oop_base;
	__u64 z_load_shift; /* the address of ZGC's current one, or 0 if pointers have no colours */
	__u8 oop_size, oop_shift;
	__u8 continuation_tail, chunk_parent, chunk_sp, chunk_bottom, chunk_frames;

	__u8 segment_shift, block_size, block_used;
	__u8 bcp_slot;		/* words below an interpreted frame's frame pointer */
	__u8 sender_sp_reg;	/* has the caller's stack pointer, on the way into a method */
	__u8 complete_is_short; /* the blob's frame_complete has 16 bits */
	__u8 has_offsets;	/* the blob has offsets from itself, in place of pointers */
	__u8 method_const, const_pool, const_name, const_code_size, const_size;
	__u8 pool_holder, class_name, symbol_length, symbol_body;
	/* These count from the start of the blob's block. */
	__u16 blob_name, blob_size, blob_code, blob_frame_size, blob_complete;
	__u16 nmethod_id, nmethod_orig_pc, nmethod_deopt, nmethod_deopt_mh, header_size;
};

/* Tells a method from one that had its addresses before. A Symbol has a random hash. */
static inline __u64 hotspot_class_check(__u64 symbol, __u64 symbol_word, __u64 mask)
{
	return mix(mix(0, symbol), symbol_word & mask);
}

static inline __u64 hotspot_method_check(__u64 class_check, __u64 const_method, __u32 name_index,
					 __u32 code_size)
{
	return mix(mix(class_check, const_method), (__u64)name_index << 16 | code_size);
}

_Static_assert(sizeof(struct hotspot_config) <= sizeof(__u64[CODE_CONFIG_WORDS]), "too big");
