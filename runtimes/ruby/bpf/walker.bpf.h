/*
 * CRuby's frames. Each fiber has an array of them, and the thread-local ruby_current_ec leads to
 * the one that is running. A frame has its code, but its class comes from the method entry, which a
 * block shares with the method around it.
 *
 * Naming a frame takes several searches of unknown length, so the walk is a machine that goes
 * through the phases below for each frame. A method's serial number is never reused, so most frames
 * skip from RUBY_FIND_CODE to the next frame.
 */
#pragma once

#include "bpf/common/thread.bpf.h"
#include "runtimes/ruby/bpf/names.bpf.h"

#define RUBY_MAX_STEPS 2048
#define RUBY_MAX_STACK_WORDS (1 << 27)

/* A succ_index_table has 7 bits for each of the first positions, and then blocks of bits. */
#define RUBY_FIRST_RANKS 54
#define RUBY_RANKS_PER_WORD 9

/* False if @addr is no execution context. */
__noinline int ruby_try_context(struct scratch *s, __u64 addr)
{
	if (!s)
		return false;

	struct ruby_walk *w = RUBY_WALK(s);

	runtime_read(s, &w->context, sizeof(w->context), addr);
	w->context_addr = addr;
	w->next = w->context.frame;
	w->end = w->context.stack + 8 * w->context.stack_words;
	return w->context.stack && w->context.stack_words < RUBY_MAX_STACK_WORDS &&
	       w->next - w->context.stack < 8 * w->context.stack_words &&
	       (w->end - w->next) % RUBY_AT(s, frame_size) == 0;
}

/* The flag is the whole process's, so this also asks whether the thread is the one that runs. */
__noinline int ruby_is_collecting(struct scratch *s)
{
	if (!s)
		return false;

	struct ruby_walk *w = RUBY_WALK(s);
	const struct ruby_config *config = RUBY_CONFIG(s);
	__u64 heap = runtime_word(s, w->vm + config->vm_heap), found = 0;

	if (!(runtime_word(s, heap + config->heap_flags) & config->collecting_flag))
		return false;
	runtime_read(s, w->ractor, sizeof(w->ractor),
		     runtime_word(s, w->context.thread + RUBY_THREAD_RACTOR));
	/* The top bit is set only for a difference of 0. The verifier would follow each branch. */
	for (int i = 0; i < RUBY_RACTOR_WORDS; i++) {
		__u64 difference = (w->ractor[i] ^ w->context_addr) >> 1;

		barrier_var(difference);
		found |= difference - 1;
	}
	return found >> 63;
}

/* False if this thread is running no Ruby. */
__noinline int ruby_begin(struct scratch *s)
{
	if (!s)
		return false;

	struct ruby_walk *w = RUBY_WALK(s);
	const struct tls_variable *context = &RUBY_CONFIG(s)->context;

	if (!ruby_try_context(s, thread_variable(s, context, false)) &&
	    !ruby_try_context(s, thread_variable(s, context, true)))
		return false;
	w->vm = runtime_word(s, w->context.thread + RUBY_THREAD_VM);
	s->runtime.stack.compiled = RUBY_CONFIG(s)->compiled;
	w->key_seed = runtime_key_seed(s);
	w->phase = RUBY_NEXT_FRAME;
	w->is_collecting = ruby_is_collecting(s);
	if (w->is_collecting) {
		runtime_read_symbol(s, 0, RUBY_FORMAT_COLLECTOR);
		runtime_push_call(s, POSITION_OF_MARKER);
	}
	return true;
}

static __always_inline bool ruby_is_innermost(const struct scratch *s)
{
	return RUBY_WALK(s)->next - RUBY_WALK(s)->context.frame == RUBY_AT(s, frame_size);
}

/*
 * The innermost frame may be half written, and is then left out. Any other that makes no sense
 * spoils the walk.
 */
static __always_inline void ruby_reject_frame(struct scratch *s)
{
	RUBY_WALK(s)->phase = ruby_is_innermost(s) ? RUBY_NEXT_FRAME : RUBY_DAMAGED;
}

__noinline int ruby_next_frame(struct scratch *s)
{
	if (!s)
		return 0;

	struct ruby_walk *w = RUBY_WALK(s);

	if (w->next >= w->end || !runtime_has_room(s)) {
		w->phase = RUBY_DONE;
		return 0;
	}
	runtime_read(s, &w->frame, sizeof(w->frame), w->next);
	w->next += RUBY_AT(s, frame_size);
	runtime_read(s, &w->env, sizeof(w->env), w->frame.env - offsetof(struct ruby_env, flags));
	w->frame_flags = w->env.flags;
	w->phase = RUBY_FIND_METHOD;

	__u32 kind = w->frame_flags & RUBY_FRAME_KIND_MASK;

	if (!(kind & 1) || !(kind >> 16) || (kind == RUBY_FRAME_C_METHOD) != !w->frame.iseq)
		ruby_reject_frame(s);
	/* Ruby's own backtraces leave these out. The last is where an extension is loaded. */
	if (kind == RUBY_FRAME_DUMMY || kind == RUBY_FRAME_C_BLOCK ||
	    (kind == RUBY_FRAME_TOP && !w->frame.pc))
		w->phase = RUBY_NEXT_FRAME;
	/* Under YJIT, it is what an earlier frame left there. */
	if (kind == RUBY_FRAME_C_METHOD)
		w->frame.pc = 0;
	return 0;
}

/* Looks in one more env, as rb_vm_frame_method_entry() does. */
__noinline int ruby_find_method(struct scratch *s)
{
	if (!s)
		return 0;

	struct ruby_walk *w = RUBY_WALK(s);

	w->method_addr = w->env.memo;
	w->method.flags = 0;
	if (w->method_addr)
		runtime_read(s, &w->method, sizeof(w->method), w->method_addr);
	if ((w->method.flags & RUBY_MEMO_MASK) == RUBY_MEMO_VARIABLES) {
		w->method_addr = w->method.class;
		runtime_read(s, &w->method, sizeof(w->method), w->method_addr);
	}
	w->phase = RUBY_FIND_CODE;
	if ((w->method.flags & RUBY_MEMO_MASK) == RUBY_MEMO_METHOD &&
	    runtime_read(s, &w->definition, sizeof(w->definition), w->method.definition))
		return 0;
	w->method_addr = 0;
	if (!(w->env.flags & RUBY_ENV_LOCAL) &&
	    runtime_read(s, &w->env, sizeof(w->env),
			 (w->env.outer & ~3ULL) - offsetof(struct ruby_env, flags)))
		w->phase = RUBY_FIND_METHOD;
	return 0;
}

/* How many instructions with an entry of their own start at or before the word @at. */
__noinline int ruby_rank(struct scratch *s, __u64 ranks, __u64 at)
{
	if (!s)
		return 0;
	if (at < RUBY_FIRST_RANKS)
		return runtime_word(s, ranks + at / RUBY_RANKS_PER_WORD * 8) >>
			       at % RUBY_RANKS_PER_WORD * 7 &
		       0x7f;

	struct ruby_rank_block *block = &RUBY_WALK(s)->block;

	at -= RUBY_FIRST_RANKS;
	runtime_read(s, block, sizeof(*block),
		     ranks + RUBY_FIRST_RANKS / RUBY_RANKS_PER_WORD * 8 +
			     at / RUBY_BLOCK_BITS * sizeof(*block));

	__u64 word = at % RUBY_BLOCK_BITS / 64;
	__u32 before = word ? block->word_ranks >> (word - 1) * 9 & 0x1ff : 0;

	return block->rank + before + __builtin_popcountll(block->bits[word] << (63 - at % 64));
}

/* The line of the frame last read, whose body has been read too; or 0. */
__noinline int ruby_find_line(struct scratch *s)
{
	if (!s)
		return 0;

	__u64 at = RUBY_WALK(s)->frame.pc - RUBY_BODY(s, RUBY_BODY_WORDS);
	__u64 lines = RUBY_AT(s, body_lines);
	__u32 count = RUBY_BODY(s, lines + offsetof(struct ruby_lines, count)), nth = 0;

	if (at % 8 || at / 8 > RUBY_BODY(s, 0) >> 8 * RUBY_BODY_NR_WORDS)
		return 0;
	/* The pc is past the instruction that is running. */
	if (count > 1)
		nth = ruby_rank(s, RUBY_BODY(s, lines + offsetof(struct ruby_lines, ranks)),
				at ? at / 8 - 1 : 0) -
		      1;
	if (nth >= count)
		return 0;

	__s32 line = runtime_word(s, RUBY_BODY(s, lines) + (__u64)nth * RUBY_LINE_ENTRY_SIZE);

	return line > 0 ? line : 0;
}

/*
 * Reads the code of the frame last read. Forgets the method if the code is not part of it, as the
 * block that was given to define_method is not. False if it is no code, or not the frame's.
 */
__noinline int ruby_read_code(struct scratch *s)
{
	if (!s)
		return false;

	struct ruby_walk *w = RUBY_WALK(s);

	if ((runtime_word(s, w->frame.iseq) & RUBY_MEMO_MASK) != RUBY_MEMO_ISEQ ||
	    !runtime_read(s, w->body, (RUBY_AT(s, body_method) + 8) % RUBY_MAX_BODY,
			  runtime_word(s, w->frame.iseq + RUBY_ISEQ_BODY)))
		return false;
	if ((w->definition.type & 0xf) != RUBY_DEFINED_IN_RUBY)
		w->method_addr = 0;
	if (w->method_addr && w->definition.iseq != RUBY_BODY(s, RUBY_AT(s, body_method))) {
		/* A frame that is being pushed can still have the code of the last one there. */
		if (ruby_is_innermost(s) && !w->is_collecting)
			return false;
		w->method_addr = 0;
	}

	__u64 path = RUBY_BODY(s, RUBY_BODY_PATH);
	__u64 method_body = runtime_word(s, w->definition.iseq + RUBY_ISEQ_BODY);

	/*
	 * Code that a method gives to eval does not live as long as the method, and has its own
	 * path.
	 */
	if (!w->method_addr || runtime_word(s, method_body + RUBY_BODY_PATH) != path)
		w->key = 0;
	if ((runtime_word(s, path) & RUBY_KIND_MASK) == RUBY_KIND_ARRAY)
		path = ruby_item(s, path, 0);
	return ruby_find_string(s, SYMBOL_NAME, RUBY_BODY(s, RUBY_BODY_LABEL)) &&
	       ruby_find_string(s, SYMBOL_FILE, path);
}

/* The position is kept as a symbol is, under a key that includes the pc. */
static __always_inline __u64 ruby_position_key(const struct ruby_walk *w)
{
	return mix(w->key, w->frame.pc + 1);
}

__noinline int ruby_recall(struct scratch *s)
{
	if (!s)
		return false;

	struct ruby_walk *w = RUBY_WALK(s);

	w->key = 0;
	if (!w->method_addr)
		return false;
	w->key = mix(
		mix(mix(mix(w->key_seed, w->method_addr), w->method.class), w->definition.serial),
		w->frame.iseq);
	if (!runtime_recall_symbol(s, ruby_position_key(w)))
		return false;
	w->position = (__s32)s->runtime.symbol;
	return runtime_recall_symbol(s, w->key);
}

__noinline int ruby_find_code(struct scratch *s)
{
	if (!s)
		return 0;

	struct ruby_walk *w = RUBY_WALK(s);

	w->phase = RUBY_PUSH_CALL;
	if (ruby_recall(s))
		return 0;
	runtime_clear_symbol(s);
	w->format = RUBY_FORMAT_METHOD;
	w->position = POSITION_IN_C;
	if (w->frame.iseq ? ruby_read_code(s) : w->method_addr != 0) {
		if (w->frame.iseq)
			w->position = ruby_find_line(s);
		else if (!ruby_find_id(s, SYMBOL_NAME, w->definition.name_id))
			w->key = 0;
		w->class = w->method_addr ? w->method.class : 0;
		w->phase = RUBY_FIND_CLASS;
	} else if (w->is_collecting) {
		/* The collector has moved it, and has yet to tell the frame. */
		s->runtime.symbol = 0;
	} else {
		ruby_reject_frame(s);
	}
	return 0;
}

__noinline int ruby_read_symbol(struct scratch *s)
{
	if (!s)
		return 0;

	struct ruby_walk *w = RUBY_WALK(s);

	runtime_read_symbol(s, 0, w->format);
	w->phase = RUBY_PUSH_CALL;
	if (!w->key)
		return 0;

	__u64 symbol = s->runtime.symbol;

	runtime_keep_symbol(s, w->key);
	s->runtime.symbol = 1ULL << 32 | (__u32)w->position;
	runtime_keep_symbol(s, ruby_position_key(w));
	s->runtime.symbol = symbol;
	return 0;
}

__noinline int ruby_push_call(struct scratch *s)
{
	if (!s)
		return 0;

	struct ruby_walk *w = RUBY_WALK(s);

	runtime_push_call(s, (__s32)w->position);
	if (w->frame.iseq && (w->frame_flags & RUBY_FRAME_FINISH))
		runtime_push_anchor(s, 0);
	w->phase = RUBY_NEXT_FRAME;
	return 0;
}

static long ruby_next(__u32 nth, struct scratch **s)
{
	const struct ruby_walk *w = RUBY_WALK(*s);

	if (w->phase == RUBY_NEXT_FRAME)
		ruby_next_frame(*s);
	if (w->phase == RUBY_FIND_METHOD)
		ruby_find_method(*s);
	if (w->phase == RUBY_FIND_CODE)
		ruby_find_code(*s);
	if (w->phase == RUBY_FIND_CLASS)
		ruby_find_class(*s);
	if (w->phase == RUBY_FIND_VARIABLE)
		ruby_find_variable(*s);
	if (w->phase == RUBY_READ_SYMBOL)
		ruby_read_symbol(*s);
	if (w->phase == RUBY_PUSH_CALL)
		ruby_push_call(*s);
	return w->phase >= RUBY_DONE ? 1 : 0;
}

__noinline int ruby_end(struct scratch *s)
{
	if (!s)
		return 0;
	if (RUBY_WALK(s)->phase != RUBY_DONE)
		s->runtime.stack.flags |= RUNTIME_CUT;
	runtime_end_runs(s);
	if (RUBY_WALK(s)->phase == RUBY_DAMAGED) {
		runtime_discard(s);
		counter_add(BPF_RUNTIME_DISCARDED, 1);
	}
	return 0;
}

static __always_inline void walk_ruby(struct scratch **s)
{
	if (!ruby_begin(*s))
		return;
	bpf_loop(RUBY_MAX_STEPS, ruby_next, s, 0);
	ruby_end(*s);
}
