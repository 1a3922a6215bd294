/*
 * V8's frames. They are linked by frame pointers. Below the link is either a small
 * integer that gives the frame's type, or a context and then the function. V8's builtins, among
 * them the interpreter, are in its file, and the smaller ones run in their caller's frame.
 *
 * Functions move at every young collection. Their SharedFunctionInfo seldom does, so that is noted.
 */
#pragma once

#include "runtimes/v8/bpf/walk.bpf.h"
#include ARCH_V8_HEADER

/*
 * While the collector moves an object, its first word is its new address. Returns the address or 0.
 */
static __always_inline __u64 v8_read_object(__u64 *words, __u64 size, __u64 object)
{
	if (!V8_IS_OBJECT(object) || !code_read(words, size, object - 1))
		return 0;
	if (V8_IS_OBJECT(words[0]))
		return object;
	object = words[0] + 1;
	return code_read(words, size, object - 1) ? object : 0;
}

static __always_inline __u16 v8_type_of_map(struct scratch *s, __u64 map)
{
	return (__u16)code_word(s, map - 1 + V8_MAP_TYPE);
}

/* Reads the function of the frame at the frame pointer. Returns an enum v8_function. */
__noinline int v8_read_function(struct scratch *s)
{
	if (!s)
		return V8_NO_FUNCTION;

	struct v8_walk *w = V8_WALK(s);
	__u64 fp = s->cursor.regs[ARCH_REG_FP];

	if (fp + V8_FRAME_FUNCTION < s->cursor.regs[ARCH_REG_SP] ||
	    !V8_IS_OBJECT(code_stack_word(s, fp + V8_FRAME_TYPE)))
		return V8_NO_FUNCTION;

	__u64 function = code_stack_word(s, fp + V8_FRAME_FUNCTION);

	/* Node 18's regular expressions have no type, but their text and then an index into it. */
	if (function < V8_MAX_STRING_LENGTH)
		return V8_NO_FUNCTION;
	w->shared_addr = v8_read_object(w->shared, sizeof(w->shared),
					code_word(s, function - 1 + V8(s)->function_shared));
	if (!w->shared_addr || (w->shared[0] != w->shared_map &&
				v8_type_of_map(s, w->shared[0]) != V8(s)->shared_type))
		return V8_BAD_FUNCTION;
	w->shared_map = w->shared[0];
	if (V8_SHARED(s, __u64, shared_script) != w->script) {
		w->script = 0;
		if (!v8_read_object(w->script_words, sizeof(w->script_words),
				    V8_SHARED(s, __u64, shared_script)))
			return V8_BAD_FUNCTION;
		w->script = V8_SHARED(s, __u64, shared_script);
		w->is_builtin = v8_type_of_map(s, w->script_words[0]) == V8(s)->oddball_type;
	}
	return w->is_builtin ? V8_BUILTIN_FUNCTION : V8_SCRIPT_FUNCTION;
}

static __always_inline __u32 v8_read_code_check(struct scratch *s)
{
	code_read(V8_WALK(s)->code, 16, s->cursor.pc - V8_CODE_CHECK_BEFORE);
	return v8_code_check(V8_WALK(s)->code);
}

/* A builtin is named by its symbol, as native code is. */
static __always_inline void v8_push_code(struct scratch *s, __u64 type_word)
{
	push_frame(s, s->cursor.pc);
	if (!s->code.is_in_file)
		code_note(s, 0, v8_read_code_check(s), type_word < 256 ? type_word / 2 : 0,
			  V8_CODE | CODE_BY_PC);
}

static __always_inline void v8_push_function(struct scratch *s, __u32 position, __u32 kind)
{
	const struct v8_walk *w = V8_WALK(s);

	push_frame(s, s->cursor.pc);
	code_note(s, w->shared_addr,
		  v8_function_check(w->script_words[V8_SCRIPT_ID / 8],
				    V8_SHARED(s, __u32, shared_literal_id)),
		  position, kind | CODE_BY_THREAD);
}

static __always_inline bool v8_return(struct scratch *s, __u64 ra, __u64 cfa, __u64 fp)
{
	if (!ra)
		return code_is_stuck(s);
	code_leave(s, ra, cfa, fp);
	return false;
}

static __always_inline bool v8_return_unsaved(struct scratch *s, __u64 pushed)
{
	__u64 cfa = s->cursor.regs[ARCH_REG_SP] + pushed + ARCH_CALL_PUSHES;

	return v8_return(s, code_unsaved_return(s, cfa), cfa, s->cursor.regs[ARCH_REG_FP]);
}

/* Where frame records float, the builtin that C++ calls has registers above its record. */
static __always_inline bool v8_return_by_record(struct scratch *s)
{
	__u64 fp = s->cursor.regs[ARCH_REG_FP];
	bool is_stuck = v8_return(s, code_stack_word(s, fp + 8), fp + 16, code_stack_word(s, fp));

	V8_WALK(s)->leaf_offset = 0;
	s->cursor.guessed = ARCH_RECORD_FLOATS && s->code.is_in_file;
	return is_stuck;
}

/* In a copy, the function's address may be another's by now. Its bytecode stays where it is. */
static __always_inline bool v8_has_bytecode_of_function(struct scratch *s)
{
	__u64 bytecode = code_stack_word(s, s->cursor.regs[ARCH_REG_FP] + V8_FRAME_BYTECODE);
	__u64 data = V8_WALK(s)->shared[V8_SHARED_DATA / 8];

	return data == bytecode || code_word(s, data - 1 + V8(s)->code_bytecode) == bytecode;
}

/*
 * The innermost builtin under a script's frame has no frame of its own, unless it is the
 * interpreter.
 */
__noinline int v8_leave_frameless(struct scratch *s)
{
	if (!s)
		return true;

	struct v8_walk *w = V8_WALK(s);
	__u64 fp = s->cursor.regs[ARCH_REG_FP];

	if (code_is_leaf(s) &&
	    s->cursor.regs[V8_BYTECODE_REGISTER] == code_stack_word(s, fp + V8_FRAME_BYTECODE))
		w->leaf_offset = s->cursor.regs[V8_OFFSET_REGISTER];
	push_frame(s, s->cursor.pc);
	if (v8_knows_return(s)) {
		bool is_stuck = v8_return_unsaved(s, 0);

		s->cursor.guessed = true;
		return is_stuck;
	}
	/* The return address is in a register, so we know the function and not the place in it. */
	if (s->head.nr_user >= MAX_USER_FRAMES ||
	    (code_is_late(s) && !v8_has_bytecode_of_function(s)))
		return code_is_stuck(s);
	v8_push_function(s, 0, V8_INTERPRETED | CODE_HAS_FUNCTION);
	return v8_return_by_record(s);
}

__noinline int v8_step(struct scratch *s)
{
	if (!s)
		return true;

	struct v8_walk *w = V8_WALK(s);
	__u64 sp = s->cursor.regs[ARCH_REG_SP], fp = s->cursor.regs[ARCH_REG_FP];
	int state = code_is_leaf(s) ? v8_frame_state(s) : V8_HAS_FRAME;

	if (state != V8_HAS_FRAME || !(s->cursor.known & 1u << ARCH_REG_FP) ||
	    fp - sp > MAX_FRAME_SIZE) {
		v8_push_code(s, 0);
		if (state == V8_HAS_FRAME)
			return code_is_stuck(s);
		return state == V8_HAS_ROOM ? v8_return_by_record(s) :
					      v8_return_unsaved(s, state == V8_HAS_LINK ? 8 : 0);
	}

	int function = v8_read_function(s);
	bool is_innermost = sp != s->code.caller_sp;

	if (function != V8_SCRIPT_FUNCTION) {
		v8_push_code(s, function == V8_BAD_FUNCTION ?
					2 * V8_FUNCTION_LOST :
					code_stack_word(s, fp + V8_FRAME_TYPE));
		/* To go on could leave out a call: one that is interpreted, or a leaf's caller. */
		if (function == V8_BAD_FUNCTION &&
		    (s->code.is_in_file ? !is_innermost || code_is_late(s) : code_is_leaf(s)))
			return code_is_stuck(s);
	} else if (!s->code.is_in_file) {
		v8_push_function(s, v8_read_code_check(s),
				 code_is_leaf(s) && !code_is_late(s) ?
					 V8_COMPILED | CODE_BY_PC | CODE_HAS_FUNCTION :
					 V8_COMPILED | CODE_BY_PC);
	} else if (is_innermost) {
		return v8_leave_frameless(s);
	} else if (code_is_late(s) && !v8_has_bytecode_of_function(s)) {
		return code_is_stuck(s);
	} else {
		v8_push_function(
			s,
			w->leaf_offset ?:
				(__u32)V8_SMALL_INTEGER(code_stack_word(s, fp + V8_FRAME_OFFSET)),
			V8_INTERPRETED | CODE_HAS_FUNCTION);
	}
	return v8_return_by_record(s);
}
