/* The state of a walk through .NET's frames. */
#pragma once

#include "bpf/common/code.bpf.h"
#include "runtimes/dotnet/bpf/config.h"

#define DOTNET_MAX_UNWIND_SLOTS 32
#define DOTNET_FP_UNSAVED 0xffffffff

/* All that a step needs to know of one address. */
struct dotnet_site {
	__u64 code, check;
	__u32 position;
	__u16 kind;
	__u8 is_by_fp; /* the offsets count from the frame pointer, in place of the stack pointer */
	__u8 is_unknown; /* its start was not found, or its unwind codes not understood */
	__s32 ra_off;
	__u32 fp_off;
};

struct dotnet_walk {
	__u32 is_hopeful; /* only the last step's guess says that the cursor is in managed code */
	__u32 is_unreadable;
	__u64 at; /* what the search in progress is looking at */
	__u64 left;
	__u64 base;
	__u64 fragment[4];
	__u64 bytes[2]; /* of the leaf's code */
	struct dotnet_function function;
	__u32 offset; /* of the next instruction, in the function */
	union {
		struct dotnet_site site;
		__u64 site_words[4];
	};
	__u8 unwind_head[4];
	__u16 slots[DOTNET_MAX_UNWIND_SLOTS + 2];
};

_Static_assert(sizeof(struct dotnet_walk) <= sizeof(__u64[CODE_STATE_WORDS]), "too big");
_Static_assert(sizeof(struct dotnet_site) == 32, "its cache holds four words");

#define DOTNET_WALK(s) ((struct dotnet_walk *)(s)->code.state)
#define DOTNET(s) ((const struct dotnet_config *)(s)->code.config)

/* A failure gives zeroes, and sticks for the rest of the step. */
static __always_inline void dotnet_read(struct scratch *s, void *to, __u64 size, __u64 addr)
{
	DOTNET_WALK(s)->is_unreadable |= (__u32)bpf_probe_read_user(to, size, (void *)addr);
}

__noinline __u64 dotnet_word(struct scratch *s, __u64 addr)
{
	if (!s)
		return 0;
	dotnet_read(s, &s->code.word, sizeof(s->code.word), addr);
	return s->code.word;
}

static __always_inline __u32 dotnet_u32(struct scratch *s, __u64 addr)
{
	dotnet_read(s, &s->code.word, sizeof(__u32), addr);
	return (__u32)s->code.word;
}
