/*
 * What the walkers of generated code build on. A walker's step records the cursor's frame with
 * push_frame(), says what code that is with code_note(), and moves the cursor with code_leave(). It
 * returns true, with the stack's end set, when the walk is over. It reads the stack only through
 * code_stack_word(), so that the same source can step a copy of the stack in user space.
 */
#pragma once

#include "bpf/abi/code.h"

#define NR_NOTED_FRAMES 16384

/* Otherwise runtimes/code_copy.c has stand-ins. */
#ifdef __bpf__
#include "bpf/common/runtime.bpf.h"

/* Whether the process has run since its stack was read. */
#define code_is_late(s) false
/* Whether a step may return true with no end set, which sends the stack to user space. */
#define CODE_CAN_ASK_FOR_COPY true

/* 0 if it cannot be read. */
__noinline __u64 code_stack_word(struct scratch *s, __u64 addr)
{
	__u64 block = addr & ~(__u64)(STACK_BLOCK - 1), way = addr / STACK_BLOCK % 2;

	if (!s || addr % 8 || (s->block_addr[way] != block && !read_stack_block(s, block)))
		return 0;
	return s->blocks[way][addr % STACK_BLOCK / 8];
}
#endif

/* The keys of frames that user space has been sent. A new one wakes it, while the code is there. */
FIXED_ARRAY_MAP(noted_frames, __u64, NR_NOTED_FRAMES);

static __always_inline bool code_read(void *to, __u64 size, __u64 addr)
{
	return !bpf_probe_read_user(to, size, (void *)addr);
}

/* A word of the runtime's own data, or 0. */
static __always_inline __u64 code_word(struct scratch *s, __u64 addr)
{
	code_read(&s->code.word, sizeof(s->code.word), addr);
	return s->code.word;
}

/* Only the innermost frame, and one that a signal interrupted, can be half made. */
static __always_inline bool code_is_leaf(const struct scratch *s)
{
	return s->cursor.known == ARCH_ALL_REGS;
}

/* Says what code the frame last pushed is in. */
__noinline int code_note(struct scratch *s, __u64 code, __u64 check, __u32 position, __u32 kind)
{
	__u64 nth = s ? s->code.stack.nr_frames : MAX_USER_FRAMES;

	barrier_var(nth);
	if (!s || nth >= MAX_USER_FRAMES)
		return 0;
	barrier_var(nth);

	struct code_frame *frame = &s->code.stack.frames[nth];

	*frame = (struct code_frame){ code, check, position, (__u16)(s->head.nr_user - 1),
				      (__u16)kind };
	s->code.stack.nr_frames++;

	__u64 key = code_frame_key(frame, s->code.stack.thread, s->cursor.pc);

	s->head.hash = mix(s->head.hash, key);
	if (kind & CODE_HAS_FUNCTION)
		key = code_function_key(frame, s->code.stack.thread);
	key ^= s->head.process.start_ns;

	__u64 *noted = array_at(&noted_frames, set_of(key, NR_NOTED_FRAMES));

	if (noted && *noted != key) {
		*noted = key;
		s->code.is_new = true;
	}
	return 0;
}

/* Moves the cursor to the caller. */
static __always_inline void code_leave(struct scratch *s, __u64 ra, __u64 sp, __u64 fp)
{
	s->cursor.pc = ra - 1;
	s->cursor.regs[ARCH_REG_SP] = s->code.caller_sp = sp;
	s->cursor.regs[ARCH_REG_FP] = fp;
	s->cursor.known = 1u << ARCH_REG_SP | 1u << ARCH_REG_FP;
	s->cursor.guessed = false;
}

/* The return address of a leaf that has not saved it, and whose caller's stack pointer is @cfa. */
static __always_inline __u64 code_unsaved_return(struct scratch *s, __u64 cfa)
{
	return ARCH_CALL_PUSHES ? code_stack_word(s, cfa - ARCH_CALL_PUSHES) :
				  s->cursor.regs[ARCH_REG_RA % ARCH_NR_REGS];
}

static __always_inline bool code_is_stuck(struct scratch *s)
{
	s->head.end = STACK_STUCK;
	return true;
}

/* Whether the eight bytes before an address end in one of x86-64's calls. */
static __always_inline bool code_ends_in_call(__u64 before)
{
	return (__u8)(before >> 24) == 0xe8 ||	    /* to a fixed address */
	       (before >> 48 & 0xf8ff) == 0xd0ff || /* to a register's */
	       (before >> 40 & 0xf8ff) == 0x50ff || /* through memory, with a short offset */
	       (before >> 16 & 0xf8ff) == 0x90ff;   /* with a long one */
}
