/*
 * Perl's calls. An interpreter has a list of levels, each an array of contexts: one for each block,
 * loop, sub and eval that is running. A call's context names its sub, and keeps the caller's
 * statement (a COP), which has the file and the line. Nothing in Perl is a cheap key for a sub, so
 * its names are read for every sample.
 */
#pragma once

#include "bpf/common/thread.bpf.h"
#include "runtimes/perl/bpf/config.h"

#define PERL_MAX_STEPS 2048
#define PERL_FIRST_KEYS 32	/* those that glibc keeps in the thread's control block */
#define PERL_FILE_GLOB_PREFIX 2 /* "_<" */

struct perl_walk {
	__u64 cop;	  /* the statement that the next call is at */
	__u64 is_thread;  /* the interpreter is not the first, so it runs no main program */
	__u64 is_in_sort; /* the last call ended a run, and was made on this level */
	__u64 is_damaged, is_done;
	/* A sub that has run no statement of its own, unless it turns out to have called itself. */
	__u64 doubtful_code;
	__u64 code, format;	    /* of the call to add */
	__u64 last_code, last_file; /* of s->runtime.symbol */
	struct perl_level level;    /* its top counts down */
	struct perl_value value;
	struct perl_code body;
	struct perl_glob glob;
	__u64 context[PERL_MAX_CONTEXT / 8 + 1];
};

_Static_assert(sizeof(struct perl_walk) <= sizeof(__u64[RUNTIME_STATE_WORDS]), "too big");

#define PERL_WALK(s) ((struct perl_walk *)(s)->runtime.state)
#define PERL_CONFIG(s) ((const struct perl_config *)(s)->runtime.config)
#define PERL_AT(s, field) (PERL_CONFIG(s)->layout.field)
/* A word of the context last read. */
#define PERL_CONTEXT(s, offset) (PERL_WALK(s)->context[(offset) % PERL_MAX_CONTEXT / 8])

static __always_inline bool perl_read_value(struct scratch *s, __u64 value, __u8 type)
{
	runtime_read(s, &PERL_WALK(s)->value, sizeof(struct perl_value), value);
	return (__u8)PERL_WALK(s)->value.flags == type;
}

static __always_inline bool perl_read_glob(struct scratch *s, __u64 glob)
{
	struct perl_walk *w = PERL_WALK(s);

	return perl_read_value(s, glob, PERL_TYPE_GLOB) &&
	       runtime_read(s, &w->glob, sizeof(w->glob), w->value.body);
}

static __always_inline bool perl_read_code(struct scratch *s, __u64 code)
{
	struct perl_walk *w = PERL_WALK(s);

	return perl_read_value(s, code, PERL_TYPE_CODE) &&
	       runtime_read(s, &w->body, sizeof(w->body), w->value.body);
}

/* Points a part of the symbol at the text of @key, which is in Latin-1 unless it is flagged. */
__noinline int perl_find_key(struct scratch *s, __u64 part, __u64 key)
{
	if (!s || part >= NR_SYMBOL_PARTS)
		return 0;

	struct symbol_source *source = &s->runtime.parts[part];

	source->addr = key + PERL_KEY_TEXT;
	source->len = runtime_word(s, key) >> 8 * PERL_KEY_LEN;
	s->runtime.word = 0;
	runtime_read(s, &s->runtime.word, 1, source->addr + source->len + 1);
	source->width = !(s->runtime.word & PERL_KEY_UTF8);
	return 0;
}

static __always_inline void perl_find_package(struct scratch *s, __u64 stash)
{
	if (!perl_read_value(s, stash, PERL_TYPE_HASH))
		return;

	const struct perl_value *hash = &PERL_WALK(s)->value;
	__u64 aux = PERL_AT(s, hash_aux) ?
			    hash->body + PERL_AT(s, hash_aux) :
			    hash->array + 8 * (runtime_word(s, hash->body + PERL_HASH_MAX) + 1);
	__u64 name = runtime_word(s, aux + PERL_AUX_NAME);

	/* Before 5.36, a hash lacks that part while it grows. */
	if (!(hash->flags & PERL_HASH_HAS_AUX))
		PERL_WALK(s)->is_damaged = true;
	/* A package that has had several names keeps an array of them. */
	if (runtime_word(s, aux + PERL_AUX_NR_NAMES - 4) >> 32)
		name = runtime_word(s, name);
	perl_find_key(s, SYMBOL_SCOPE, name);
}

/* Points s->runtime.parts at the names of @code. False if it is no sub. */
__noinline int perl_find_names(struct scratch *s, __u64 code)
{
	if (!s || !perl_read_code(s, code))
		return false;

	struct perl_walk *w = PERL_WALK(s);

	if (w->body.flags & PERL_CODE_NAMED) {
		w->glob.name = w->body.name;
		w->glob.stash = w->body.stash;
	} else if (!perl_read_glob(s, w->body.name)) {
		return true;
	}
	perl_find_key(s, SYMBOL_NAME, w->glob.name);
	if (!(w->body.flags & PERL_CODE_LEXICAL))
		perl_find_package(s, w->glob.stash);
	return true;
}

__noinline int perl_find_file(struct scratch *s, __u64 file)
{
	if (!s)
		return 0;

	struct symbol_source *source = &s->runtime.parts[SYMBOL_FILE];

	if (PERL_CONFIG(s)->first_interpreter) {
		long size =
			bpf_probe_read_user_str(piece_of(s)->data, SYMBOL_PIECE_SIZE, (void *)file);

		*source = (struct symbol_source){ file, size > 0 ? size - 1 : 0 };
	} else if (perl_read_glob(s, file)) {
		perl_find_key(s, SYMBOL_FILE, PERL_WALK(s)->glob.name);
		source->addr += PERL_FILE_GLOB_PREFIX;
		source->len -= source->len < PERL_FILE_GLOB_PREFIX ? 0 : PERL_FILE_GLOB_PREFIX;
		source->width = 0;
	}
	return 0;
}

/* Adds a call of w->code, at the statement w->cop. */
__noinline int perl_push_call(struct scratch *s)
{
	if (!s || !runtime_has_room(s))
		return 0;

	struct perl_walk *w = PERL_WALK(s);
	__u64 file = runtime_word(s, w->cop + PERL_COP_FILE);

	if (!w->code || w->code != w->last_code || file != w->last_file) {
		runtime_clear_symbol(s);
		if (w->format == PERL_FORMAT_SUB && !perl_find_names(s, w->code))
			w->is_damaged = true;
		perl_find_file(s, file);
		runtime_read_symbol(s, 0, w->format);
		w->last_code = w->code;
		w->last_file = file;
	}
	runtime_push_call(s, (__s32)(runtime_word(s, w->cop + PERL_COP_LINE) & 0x7fffffff));
	return 0;
}

/*
 * A context is counted before it is filled in, and after it has been emptied. Returns whether the
 * one last read, which is the innermost, is between the two.
 */
__noinline int perl_is_running(struct scratch *s)
{
	if (!s)
		return false;

	const struct perl_walk *w = PERL_WALK(s);

	if (PERL_AT(s, release) >= PERL_FIRST_WITH_TOP_CALL && w->level.top >= w->level.top_call)
		return false;
	return !w->code ||
	       (perl_read_code(s, w->code) &&
		w->body.depth == (__s32)PERL_CONTEXT(s, PERL_AT(s, context_code) + 8) + 1);
}

/* Reads the next context. True, with w->code and w->format set, if it is of a call. */
__noinline int perl_read_context(struct scratch *s)
{
	if (!s)
		return false;

	struct perl_walk *w = PERL_WALK(s);
	__u64 size = PERL_AT(s, context_size) % PERL_MAX_CONTEXT;

	if (!runtime_read(s, w->context, size, w->level.contexts + w->level.top-- * size)) {
		w->is_damaged = true;
		return false;
	}

	__u8 flags = w->context[0], type = flags & PERL_CONTEXT_TYPE_MASK;

	/*
	 * A sort block is a run with no call of its own. Its last op leads nowhere, as a call from
	 * C does, so a sub that it calls there has ended the run already.
	 */
	if (type == PERL_CONTEXT_SORT && !w->is_in_sort && runtime_has_room(s))
		runtime_push_anchor(s, 0);
	w->format = type == PERL_CONTEXT_SUB ? PERL_FORMAT_SUB : PERL_FORMAT_EVAL;
	w->code = type == PERL_CONTEXT_SUB ? PERL_CONTEXT(s, PERL_AT(s, context_code)) : 0;
	if (type == PERL_CONTEXT_SUB)
		return !(flags & PERL_SUB_FAKE);
	return type == PERL_CONTEXT_EVAL && !(flags & PERL_EVAL_BLOCK);
}

/*
 * Goes by the context last read, which is of a call. Returns how many calls to add for it. Until a
 * sub reaches its first statement, and after its last, the current statement is its caller's.
 */
__noinline int perl_count_calls(struct scratch *s)
{
	if (!s)
		return 0;

	struct perl_walk *w = PERL_WALK(s);
	__u64 doubtful_code = w->doubtful_code;

	w->doubtful_code = 0;
	if (s->runtime.stack.nr_entries || doubtful_code)
		return 1 + (w->code && w->code == doubtful_code);
	if (w->cop == PERL_CONTEXT(s, PERL_AT(s, context_cop))) {
		w->doubtful_code = w->code && perl_is_running(s) ? w->code : 1;
		return 0;
	}
	if (!perl_is_running(s))
		w->is_damaged = true;
	return 1;
}

/* Ends the call of the context last read, which became @nr_calls calls. */
__noinline int perl_leave_call(struct scratch *s, int nr_calls)
{
	if (!s)
		return 0;

	struct perl_walk *w = PERL_WALK(s);

	w->cop = PERL_CONTEXT(s, PERL_AT(s, context_cop));
	w->is_in_sort = !PERL_CONTEXT(s, PERL_AT(s, context_return));
	if (w->is_in_sort && nr_calls && !(s->runtime.stack.flags & RUNTIME_CUT))
		runtime_push_anchor(s, 0);
	return 0;
}

static __always_inline void perl_enter_level(struct scratch *s, __u64 level)
{
	struct perl_walk *w = PERL_WALK(s);

	if (!runtime_read(s, &w->level, sizeof(w->level), level) || w->level.top > w->level.room)
		w->is_damaged = true;
	w->is_in_sort = false;
}

/* Goes on to the level outside. True if there is none, and the main program is to be added. */
__noinline int perl_leave_level(struct scratch *s)
{
	if (!s)
		return false;

	struct perl_walk *w = PERL_WALK(s);

	if (w->level.previous) {
		perl_enter_level(s, w->level.previous);
		return false;
	}
	w->is_done = true;
	w->code = 0;
	w->format = PERL_FORMAT_MAIN;
	return !w->is_thread;
}

static long perl_next(__u32 nth, struct scratch **s)
{
	const struct perl_walk *w = PERL_WALK(*s);

	if (w->level.top < 0) {
		if (perl_leave_level(*s))
			perl_push_call(*s);
	} else if (perl_read_context(*s)) {
		int nr_calls = perl_count_calls(*s);

		if (nr_calls > 0)
			perl_push_call(*s);
		if (nr_calls > 1)
			perl_push_call(*s);
		perl_leave_call(*s, nr_calls);
	}
	return w->is_done | w->is_damaged | ((*s)->runtime.stack.flags & RUNTIME_CUT) ? 1 : 0;
}

/* Starts the walk, if the variables at these addresses are of this thread's interpreter. */
__noinline int perl_try_variables(struct scratch *s, __u64 cop, __u64 level, __u64 jump)
{
	/* While an interpreter runs, its place to jump to on an error is on the native stack. */
	if (!s || !thread_stack_has(s, runtime_word(s, jump)))
		return false;

	struct perl_walk *w = PERL_WALK(s);

	w->is_damaged = w->is_done = w->doubtful_code = w->last_code = 0;
	w->cop = runtime_word(s, cop);
	perl_enter_level(s, runtime_word(s, level));
	return true;
}

static __always_inline bool perl_try_interpreter(struct scratch *s, __u64 interpreter)
{
	return perl_try_variables(s, interpreter + PERL_AT(s, interpreter_cop),
				  interpreter + PERL_AT(s, interpreter_level),
				  interpreter + PERL_AT(s, interpreter_jump));
}

/* Before 5.36, a thread's interpreter is the value of a pthread key, which follows its serial. */
static __always_inline __u64 perl_keyed_interpreter(struct scratch *s)
{
	__u32 key = runtime_word(s, PERL_CONFIG(s)->thread_key);

	if (!ARCH_KEYS_IN_TLS || key >= PERL_FIRST_KEYS)
		return 0;
	return runtime_word(s, thread_pointer(bpf_get_current_task_btf()) + ARCH_KEYS_IN_TLS +
				       16 * key + 8);
}

/* False if this thread is running no Perl. */
__noinline int perl_begin(struct scratch *s)
{
	if (!s)
		return false;

	const struct perl_config *config = PERL_CONFIG(s);

	PERL_WALK(s)->is_thread = false;
	if (!config->first_interpreter)
		return perl_try_variables(s, config->cop, config->level, config->jump);
	if (perl_try_interpreter(s, runtime_word(s, config->first_interpreter)))
		return true;
	PERL_WALK(s)->is_thread = true;
	if (!config->interpreter.model)
		return perl_try_interpreter(s, perl_keyed_interpreter(s));
	return perl_try_interpreter(s, thread_variable(s, &config->interpreter, false)) ||
	       perl_try_interpreter(s, thread_variable(s, &config->interpreter, true));
}

__noinline int perl_end(struct scratch *s)
{
	if (!s)
		return 0;
	if (!PERL_WALK(s)->is_done)
		s->runtime.stack.flags |= RUNTIME_CUT;
	runtime_end_runs(s);
	if (PERL_WALK(s)->is_damaged) {
		runtime_discard(s);
		counter_add(BPF_RUNTIME_DISCARDED, 1);
	}
	return 0;
}

static __always_inline void walk_perl(struct scratch **s)
{
	if (!perl_begin(*s))
		return;
	bpf_loop(PERL_MAX_STEPS, perl_next, s, 0);
	perl_end(*s);
}
