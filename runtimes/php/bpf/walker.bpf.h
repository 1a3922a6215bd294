/*
 * PHP's frames, which are a list from executor_globals.current_execute_data. A request's memory is
 * reused by the next, so names are read here, and known by the hashes that PHP keeps with them.
 */
#pragma once

#include "bpf/common/thread.bpf.h"
#include "runtimes/php/bpf/config.h"

#define PHP_MAX_STEPS 2048
#define PHP_NEAR_BYTES 4096ULL

struct php_walk {
	__u64 next;   /* the frame to read next, or 0 */
	__u64 callee; /* the frame of the last call */
	__u64 key_seed, key;
	/* While the frames of `yield from` are sought: the first generator, and the one to try. */
	__u64 outermost, generator;
	__u64 is_damaged;
	struct php_frame frame;
	struct php_string string;
	__u64 function[PHP_MAX_FUNCTION / 8 + 1];
};

_Static_assert(sizeof(struct php_walk) <= sizeof(__u64[RUNTIME_STATE_WORDS]), "too big");

#define PHP_WALK(s) ((struct php_walk *)(s)->runtime.state)
#define PHP_CONFIG(s) ((const struct php_config *)(s)->runtime.config)
#define PHP_AT(s, field) (PHP_CONFIG(s)->layout.field)
/* A field of the function last read. */
#define PHP_FUNCTION(s, type, offset)                    \
	(*(const type *)((__u8 *)PHP_WALK(s)->function + \
			 ((offset) & (PHP_MAX_FUNCTION - sizeof(type)))))

/* Points a part of the symbol at @string, if that is not 0, and mixes it into the key. */
__noinline int php_find_string(struct scratch *s, __u64 part, __u64 string)
{
	if (!s || part >= NR_SYMBOL_PARTS)
		return 0;

	struct php_walk *w = PHP_WALK(s);
	struct symbol_source *source = &s->runtime.parts[part];

	source->len = 0;
	if (!string)
		return 0;
	runtime_read(s, &w->string, sizeof(w->string), string);
	if ((w->string.type_info & 0xf) != PHP_TYPE_STRING)
		w->is_damaged = true;
	source->addr = string + sizeof(w->string);
	source->len = w->string.len;
	w->key = w->key && w->string.hash ? mix(mix(w->key, string), w->string.hash) : 0;
	return 0;
}

/* The line that @opline is on, or 0 if it is not an instruction of the function last read. */
__noinline int php_find_line(struct scratch *s, __u64 opline)
{
	if (!s)
		return 0;

	__u64 at = opline - PHP_FUNCTION(s, __u64, PHP_AT(s, function_ops));

	if (at % PHP_OP_SIZE ||
	    at / PHP_OP_SIZE >= PHP_FUNCTION(s, __u32, PHP_AT(s, function_nr_ops)))
		return 0;
	return (int)(runtime_word(s, opline + PHP_OP_LINE) & 0x7fffffff);
}

static __always_inline __s32 php_position(struct scratch *s, __u64 frame)
{
	/*
	 * The loop keeps the innermost frame's position in a register, and saves it only at times.
	 */
	__s32 line =
		!s->runtime.stack.nr_entries && runtime_register(s, ARCH_PHP_FRAME_REG) == frame ?
			php_find_line(s, runtime_register(s, ARCH_PHP_OP_REG)) :
			0;

	return line ?: php_find_line(s, PHP_WALK(s)->frame.opline);
}

/* Points s->runtime.parts at the names of the function last read. Returns its enum php_code. */
__noinline int php_find_symbol(struct scratch *s)
{
	if (!s)
		return 0;

	struct php_walk *w = PHP_WALK(s);
	__u8 type = PHP_FUNCTION(s, __u8, 0);
	__u64 name = PHP_FUNCTION(s, __u64, PHP_FUNCTION_NAME);
	/* Included code takes the scope of the method that included it. */
	__u64 scope = name ? PHP_FUNCTION(s, __u64, PHP_FUNCTION_SCOPE) : 0;

	w->key = w->key_seed;
	php_find_string(s, SYMBOL_NAME, name);
	php_find_string(s, SYMBOL_SCOPE, scope ? runtime_word(s, scope + PHP_CLASS_NAME) : 0);
	php_find_string(
		s, SYMBOL_FILE,
		type == PHP_TYPE_INTERNAL ? 0 : PHP_FUNCTION(s, __u64, PHP_AT(s, function_file)));
	if (name)
		return PHP_CODE_FUNCTION;
	if (type == PHP_TYPE_EVAL)
		return PHP_CODE_EVAL;
	return w->frame.previous ? PHP_CODE_INCLUDED : PHP_CODE_SCRIPT;
}

/* Reads the function of the frame last read. False if it is none. */
__noinline int php_read_function(struct scratch *s)
{
	if (!s)
		return false;

	struct php_walk *w = PHP_WALK(s);

	/* A function in C is shorter, and may be the last thing in its mapping. */
	if (!runtime_read(s, w->function, (PHP_AT(s, function_file) + 16) % PHP_MAX_FUNCTION,
			  w->frame.function))
		runtime_read(s, w->function, PHP_FUNCTION_ARG_INFO + 8, w->frame.function);

	__u8 type = PHP_FUNCTION(s, __u8, 0);

	if (type != PHP_TYPE_INTERNAL && type != PHP_TYPE_USER && type != PHP_TYPE_EVAL)
		w->is_damaged = true;
	return !w->is_damaged;
}

/* The JIT's code, unlike PCRE's, keeps a register at the innermost frame or at one next to it. */
static __always_inline bool php_may_be_in_jit(struct scratch *s, __u64 frame)
{
	__u64 reg = runtime_register(s, ARCH_PHP_FRAME_REG);

	return reg == PHP_WALK(s)->frame.previous ||
	       reg - frame + PHP_NEAR_BYTES < 2 * PHP_NEAR_BYTES;
}

/* Adds the call in @frame, which was read last, and ends the run if @is_first. */
__noinline int php_push_call(struct scratch *s, __u64 frame, bool is_first)
{
	if (!s || !php_read_function(s))
		return 0;

	struct php_walk *w = PHP_WALK(s);
	bool is_in_c = PHP_FUNCTION(s, __u8, 0) == PHP_TYPE_INTERNAL;

	/* Either the constructor of a class that has none, or what lies under a fiber's calls. */
	if (is_in_c && !PHP_FUNCTION(s, __u64, PHP_FUNCTION_NAME)) {
		if (PHP_AT(s, release) >= PHP_FIRST_WITH_FIBERS &&
		    !PHP_FUNCTION(s, __u64, PHP_FUNCTION_ARG_INFO))
			w->next = 0;
		return 0;
	}

	__u32 code = php_find_symbol(s);
	__u32 first_line = is_in_c ? 0 : PHP_FUNCTION(s, __u32, PHP_AT(s, function_file) + 8);

	if (w->is_damaged)
		return 0;
	w->key = w->key ? mix(w->key, (__u64)first_line << 32 | code) : 0;
	if (!w->key || !runtime_recall_symbol(s, w->key)) {
		runtime_read_symbol(s, first_line, code);
		if (w->key)
			runtime_keep_symbol(s, w->key);
	}
	if (!s->runtime.stack.nr_entries)
		s->runtime.stack.compiled.is_not_leaf = !php_may_be_in_jit(s, frame);
	runtime_push_call(s, is_in_c ? POSITION_IN_C : php_position(s, frame));
	w->callee = frame;
	if (is_first && !is_in_c)
		runtime_push_anchor(s, 0);
	return 0;
}

/*
 * Generators that wait in `yield from` are not in the list of frames. Each points to the one that
 * it waits for, so the caller of the last call is sought from the outermost. Looks at one more, and
 * returns its frame in w->frame if it is that caller.
 */
static __always_inline __u64 php_seek_generator(struct scratch *s)
{
	struct php_walk *w = PHP_WALK(s);
	__u64 generator = w->generator;

	w->generator = runtime_word(s, generator + PHP_AT(s, generator_inner));
	/* The generators' records do not lead to the last call, so they are being changed. */
	if (!w->generator && w->callee)
		w->is_damaged = true;

	__u64 running = runtime_word(s, w->generator + PHP_AT(s, generator_frame));
	/* One that waits for nothing may be returning, and have given up its frame or its place. */
	bool is_returning = (!running || !w->callee) &&
			    !runtime_word(s, w->generator + PHP_AT(s, generator_inner));

	if (!w->generator || (!is_returning && running != w->callee))
		return 0;
	w->generator = generator == w->outermost ? 0 : w->outermost;
	return runtime_word(s, generator + PHP_AT(s, generator_frame));
}

/* Reads the next frame, and returns it in s->runtime.word; 0 if this step found no call. */
__noinline int php_read_frame(struct scratch *s)
{
	if (!s)
		return 0;

	struct php_walk *w = PHP_WALK(s);
	bool is_listed = !w->generator;
	__u64 frame = is_listed ? w->next : php_seek_generator(s);

	s->runtime.word = 0;
	if (!frame)
		return 0;
	if (!runtime_read(s, &w->frame, sizeof(w->frame), frame))
		w->is_damaged = true;
	if (!is_listed) {
		w->frame.call_info = 0; /* no loop is running it */
	} else if (!w->frame.function) {
		/*
		 * One that lies inside its object stands for waiting generators, and any other for
		 * nothing.
		 */
		w->next = w->frame.previous;
		w->generator = w->outermost =
			frame - w->frame.object < PHP_MAX_GENERATOR ? w->frame.object : 0;
		/* They are being resumed, and have yet to be linked to whoever does that. */
		if (w->generator && !w->next)
			w->is_damaged = true;
	} else {
		w->next = w->frame.previous;
		/*
		 * A list that does not end in a call from C, or ends in a generator, is being
		 * linked.
		 */
		if (!w->next &&
		    (w->frame.call_info & (PHP_CALL_TOP | PHP_CALL_GENERATOR)) != PHP_CALL_TOP &&
		    w->frame.opline)
			w->is_damaged = true;
	}
	s->runtime.word = w->frame.function ? frame : 0;
	return 0;
}

static long php_next(__u32 nth, struct scratch **s)
{
	const struct php_walk *w = PHP_WALK(*s);

	php_read_frame(*s);
	if ((*s)->runtime.word)
		php_push_call(*s, (*s)->runtime.word, w->frame.call_info & PHP_CALL_TOP);
	return w->is_damaged || !(w->next | w->generator) || !runtime_has_room(*s) ? 1 : 0;
}

/* False if this thread is running no PHP. Other threads share the globals, but not the stack. */
__noinline int php_begin(struct scratch *s)
{
	if (!s)
		return false;

	struct php_walk *w = PHP_WALK(s);
	__u64 globals = PHP_CONFIG(s)->globals;

	w->callee = w->generator = w->is_damaged = 0;
	s->runtime.stack.compiled = PHP_CONFIG(s)->compiled;
	w->key_seed = runtime_key_seed(s) | 1;
	w->next = runtime_word(s, globals + PHP_AT(s, globals_frame));
	return w->next &&
	       thread_stack_has(s, runtime_word(s, globals + PHP_AT(s, globals_bailout)));
}

__noinline int php_end(struct scratch *s)
{
	if (!s)
		return 0;

	const struct php_walk *w = PHP_WALK(s);

	s->runtime.stack.flags = w->next | w->generator ? RUNTIME_CUT : 0;
	runtime_end_runs(s);
	if (w->is_damaged) {
		runtime_discard(s);
		counter_add(BPF_RUNTIME_DISCARDED, 1);
	}
	return 0;
}

static __always_inline void walk_php(struct scratch **s)
{
	if (!php_begin(*s))
		return;
	bpf_loop(PHP_MAX_STEPS, php_next, s, 0);
	php_end(*s);
}
