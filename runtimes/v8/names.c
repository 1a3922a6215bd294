/* Names V8's frames: functions, their scripts and lines, and the calls that were inlined. */
#include "base/text.h"
#include "runtimes/v8/maglev.h"

#define MAX_NAME 512
#define MAX_INLINED 256
#define SCRIPT_NAME 16
#define DEBUG_INFO_FIELDS 6
#define INTERPRETER_DATA_BYTECODE 8
#define WRAPPER_SHARED 8
#define UNCOMPILED_NAME 8
#define UNCOMPILED_START 16
#define SCOPE_NR_LOCALS 2	  /* these two are indexes of words after the map */
#define SCOPE_EARLY_START 3	  /* where a later release has it */
#define SCOPE_MAX_INLINE_NAMES 75 /* more are in a hash table */
#define INLINING_SIZE 16
#define DEOPT_NR_INLINED 1

struct context {
	struct v8 *v8;
	struct v8_heap heap;
};

/* With a debugger or coverage, a function points to a record that points to its script. */
static uint64_t script_of(const struct v8_heap *heap, uint64_t shared)
{
	uint64_t holder = v8_field(heap, shared, heap->constants[V8_SHARED_SCRIPT]);

	if (v8_is(heap, holder, V8_TYPE_SCRIPT))
		return holder;
	for (uint64_t i = 1; i <= DEBUG_INFO_FIELDS && !v8_is(heap, holder, V8_TYPE_ODDBALL); i++)
		if (v8_is(heap, v8_field(heap, holder, 8 * i), V8_TYPE_SCRIPT))
			return v8_field(heap, holder, 8 * i);
	return 0;
}

static uint64_t scope_word(const struct v8_heap *heap, uint64_t scope, uint64_t index)
{
	return v8_field(heap, scope, 8 + 8 * index);
}

/* A small integer stands for no name. Any other object is not what was there a moment ago. */
static char *read_name(const struct v8_heap *heap, uint64_t word, char name[MAX_NAME])
{
	if (V8_IS_OBJECT(word) && !v8_is_string(heap, word) && !v8_is(heap, word, V8_TYPE_ODDBALL))
		heap->r->failed = true;
	return v8_string(heap, word, name, MAX_NAME);
}

/*
 * After the locals come the function's name, a slot's number, the name that V8 inferred, and its
 * start.
 */
static uint32_t read_scope(const struct v8_heap *heap, uint64_t scope, char name[MAX_NAME])
{
	uint64_t locals = (uint32_t)V8_SMALL_INTEGER(scope_word(heap, scope, SCOPE_NR_LOCALS));
	uint64_t first = heap->constants[V8_SCOPE_FIRST_VARIABLE];
	uint64_t at = first + locals + (locals < SCOPE_MAX_INLINE_NAMES ? locals : 1);
	uint64_t inferred = scope_word(heap, scope, at + 2);

	if (!*read_name(heap, scope_word(heap, scope, at), name))
		v8_string(heap, inferred, name, MAX_NAME);
	at = first > SCOPE_EARLY_START ? SCOPE_EARLY_START : at + 2 + V8_IS_OBJECT(inferred);
	return (uint32_t)V8_SMALL_INTEGER(scope_word(heap, scope, at));
}

/* Returns where the function starts in its script, or V8_NO_POSITION. */
static uint32_t read_function(const struct v8_heap *heap, uint64_t shared, char name[MAX_NAME])
{
	uint64_t holder = v8_field(heap, shared, heap->constants[V8_SHARED_NAME]);
	uint64_t data = v8_field(heap, shared, V8_SHARED_DATA);

	if (v8_is(heap, holder, V8_TYPE_SCOPE)) {
		/* The first function of a script or a module has no name, and another layout. */
		bool is_top =
			!target_u32(heap->r, shared - 1 + heap->constants[V8_SHARED_FLAGS] + 4);

		*name = '\0';
		return is_top ? 0 : read_scope(heap, holder, name);
	}

	/* Its bytecode has been flushed since. */
	uint16_t type = v8_type(heap, data);
	bool is_uncompiled = type >= heap->constants[V8_TYPE_FIRST_UNCOMPILED] &&
			     type <= heap->constants[V8_TYPE_LAST_UNCOMPILED];

	if (!*read_name(heap, holder, name) && is_uncompiled)
		read_name(heap, v8_field(heap, data, UNCOMPILED_NAME), name);
	return is_uncompiled ? target_u32(heap->r, data - 1 + UNCOMPILED_START) : V8_NO_POSITION;
}

static bool add_function(struct context *c, uint64_t shared, uint32_t position,
			 struct jit_lines *out)
{
	const struct v8_heap *heap = &c->heap;

	if (!v8_is(heap, shared, V8_TYPE_SHARED))
		return false;

	char name[MAX_NAME], path[MAX_NAME] = "";
	uint64_t script = script_of(heap, shared);
	uint32_t start = read_function(heap, shared, name), start_line = 0, line = 0;

	if (script) {
		v8_string(heap, v8_field(heap, script, SCRIPT_NAME), path, sizeof(path));
		start_line = v8_lines_find(&c->v8->lines, heap, script, start);
		line = position == V8_NO_POSITION ?
			       start_line :
			       v8_lines_find(&c->v8->lines, heap, script, position);
	}
	jit_lines_add(out, *name ? name : "(anonymous)",
		      path + (text_starts_with(path, "file:///") ? strlen("file://") : 0), line,
		      start_line);
	return true;
}

/* @holder is a function's data, or the first field of baseline code. 0 if it has no bytecode. */
static uint64_t bytecode_in(const struct context *c, uint64_t holder)
{
	const struct v8_heap *heap = &c->heap;

	if (v8_is(heap, holder, V8_TYPE_CODE))
		holder = v8_field(heap, holder, c->v8->config.code_bytecode);
	if (v8_is(heap, holder, V8_TYPE_INTERPRETER_DATA))
		holder = v8_field(heap, holder, INTERPRETER_DATA_BYTECODE);
	return v8_is(heap, holder, V8_TYPE_BYTECODE) ? holder : 0;
}

/* V8 makes a function's table of positions only when something asks for a stack trace. */
static uint32_t position_in_bytecode(const struct context *c, uint64_t bytecode, uint32_t offset)
{
	if (!bytecode || offset >= v8_length(&c->heap, bytecode))
		return V8_NO_POSITION;
	return v8_position_at(&c->heap, v8_field(&c->heap, bytecode, c->v8->bytecode_positions),
			      offset)
		.at;
}

static bool add_interpreted(struct context *c, uint64_t shared, uint32_t frame_offset,
			    struct jit_lines *out)
{
	uint64_t bytecode = bytecode_in(c, v8_field(&c->heap, shared, V8_SHARED_DATA));
	uint32_t offset = frame_offset - (c->heap.constants[V8_BYTECODE_DATA] - 1);

	return add_function(c, shared, position_in_bytecode(c, bytecode, offset), out);
}

/* The function that optimized code is for. */
static uint64_t shared_of(const struct context *c, const struct v8_code *code)
{
	const struct v8_heap *heap = &c->heap;
	uint64_t data = v8_field(heap, code->object, c->v8->config.code_bytecode);
	uint64_t shared = v8_element(heap, data, heap->constants[V8_DEOPT_SHARED]);

	return !V8_IS_OBJECT(shared) || v8_is(heap, shared, V8_TYPE_SHARED) ?
		       shared :
		       v8_field(heap, shared, WRAPPER_SHARED);
}

/*
 * For code with no table of positions. Where no call is under way, only its own function is known.
 */
static bool add_by_recipe(struct context *c, const struct v8_code *code, uint64_t data,
			  struct jit_lines *out)
{
	const struct v8_heap *heap = &c->heap;
	uint64_t literals = v8_element(heap, data, heap->constants[V8_DEOPT_LITERALS]), shared = 0;
	struct maglev_call calls[MAGLEV_MAX_CALLS];
	size_t count = maglev_calls(c->v8, heap, code, calls);

	if (!count && !c->v8->operand_counts &&
	    V8_SMALL_INTEGER(v8_element(heap, data, DEOPT_NR_INLINED)))
		jit_lines_add(out, "(inlined calls unknown)", "", 0, 0);
	if (!count)
		return add_function(c, shared_of(c, code), V8_NO_POSITION, out);
	while (count--) {
		shared = v8_element(heap, literals, calls[count].literal);

		uint64_t bytecode = bytecode_in(c, v8_field(heap, shared, V8_SHARED_DATA));

		if (!add_function(c, shared,
				  position_in_bytecode(c, bytecode, calls[count].bytecode_offset),
				  out))
			return false;
	}
	return shared == shared_of(c, code);
}

/*
 * Each inlined call has its place in its caller, and the index of its function among the literals.
 */
static bool add_optimized(struct context *c, const struct v8_code *code, struct jit_lines *out)
{
	const struct v8_heap *heap = &c->heap;
	uint64_t data = v8_field(heap, code->object, c->v8->config.code_bytecode),
		 outermost = shared_of(c, code);
	uint64_t inlinings = v8_element(heap, data, heap->constants[V8_DEOPT_INLINING]);
	uint64_t literals = v8_element(heap, data, heap->constants[V8_DEOPT_LITERALS]);
	uint64_t table = v8_field(heap, code->object, c->v8->code_positions);
	struct v8_position position = v8_position_at(heap, table, code->offset);

	if (!v8_length(heap, table))
		return add_by_recipe(c, code, data, out);
	if (!v8_table_has_more((struct v8_table[]){ v8_table_of(heap, table) }))
		return false;
	for (int depth = 0; position.inlining != V8_NOT_INLINED; depth++) {
		if (depth == MAX_INLINED ||
		    position.inlining >= v8_length(heap, inlinings) / INLINING_SIZE)
			return false;

		uint64_t entry =
			inlinings - 1 + V8_ARRAY_DATA + (uint64_t)position.inlining * INLINING_SIZE;
		int32_t literal = (int32_t)target_u32(heap->r, entry + 8);

		if (!add_function(c,
				  literal < 0 ? outermost :
						v8_element(heap, literals, (uint32_t)literal),
				  position.at, out))
			return false;
		position = v8_position_unpack(target_u64(heap->r, entry));
	}
	return add_function(c, outermost, position.at, out);
}

static bool is_optimized(const struct context *c, const struct v8_code *code)
{
	return code->kind > c->heap.constants[V8_KIND_BASELINE];
}

static enum jit_verdict name_compiled(struct context *c, const struct code_frame *frame,
				      uint64_t pc, struct jit_lines *out)
{
	uint64_t shared = frame->code;
	struct v8_code code;

	if (!v8_code_find(&c->heap, pc, &code))
		return JIT_GONE;
	/* A leaf that has no frame may have been taken for its caller, whose inlined calls are
	 * lost. */
	if (is_optimized(c, &code) && shared_of(c, &code) != shared)
		return JIT_NOT_A_FRAME;
	if (is_optimized(c, &code))
		return add_optimized(c, &code, out) ? JIT_NAMED : JIT_GONE;

	uint32_t position = V8_NO_POSITION;

	if (code.kind == c->heap.constants[V8_KIND_BASELINE]) {
		uint64_t bytecode = bytecode_in(c, code.object);

		if (bytecode != bytecode_in(c, v8_field(&c->heap, shared, V8_SHARED_DATA)))
			return JIT_NOT_A_FRAME;
		if (bytecode)
			position = position_in_bytecode(
				c, bytecode, v8_baseline_offset(c->v8, &c->heap, &code, bytecode));
	}
	return add_function(c, shared, position, out) ? JIT_NAMED : JIT_GONE;
}

/* V8 publishes no number for this kind. It comes after the builtins', and before WebAssembly's. */
static bool is_regexp(const struct context *c, const struct v8_code *code)
{
	return code->kind ==
	       (c->heap.constants[V8_MAJOR] < 12 ? 3 : c->heap.constants[V8_KIND_INTERPRETED] - 6);
}

static enum jit_verdict name_code(struct context *c, const struct code_frame *frame, uint64_t pc,
				  struct jit_lines *out)
{
	struct v8_code code = {};
	bool is_wasm = frame->position && frame->position == c->heap.constants[V8_FRAME_WASM];
	bool is_found = !is_wasm && v8_code_find(&c->heap, pc, &code);

	if (is_found && is_optimized(c, &code))
		return add_optimized(c, &code, out) ? JIT_NAMED : JIT_GONE;
	if (is_found && frame->position == V8_FUNCTION_LOST &&
	    code.kind == c->heap.constants[V8_KIND_BASELINE])
		return JIT_NOT_A_FRAME;
	jit_lines_add(out,
		      is_wasm			      ? "(WebAssembly)" :
		      is_found && is_regexp(c, &code) ? "(regular expression)" :
							"stub<generated>",
		      "", 0, 0);
	return JIT_NAMED;
}

enum jit_verdict v8_name(void *state, struct target_reader *r, const struct code_frame *frame,
			 uint64_t pc, struct jit_lines *out)
{
	struct context c = { state, { ((struct v8 *)state)->file.constants, r } };

	if (CODE_KIND(frame->kind) == V8_INTERPRETED)
		return add_interpreted(&c, frame->code, frame->position, out) ? JIT_NAMED :
										JIT_GONE;
	return CODE_KIND(frame->kind) == V8_CODE ? name_code(&c, frame, pc, out) :
						   name_compiled(&c, frame, pc, out);
}

static uint32_t check_of_code(struct target_reader *r, uint64_t pc)
{
	__u64 code[2];

	target_read(r, pc - V8_CODE_CHECK_BEFORE, code, sizeof(code));
	return v8_code_check(code);
}

bool v8_is_current(void *state, struct target_reader *r, const struct code_frame *frame,
		   uint64_t pc)
{
	const struct v8 *v8 = state;
	const struct v8_heap heap = { v8->file.constants, r };

	if (CODE_KIND(frame->kind) == V8_CODE)
		return check_of_code(r, pc) == frame->check;
	if (!v8_is(&heap, frame->code, V8_TYPE_SHARED) ||
	    (CODE_KIND(frame->kind) != V8_INTERPRETED && check_of_code(r, pc) != frame->position))
		return false;
	return v8_function_check(v8_field(&heap,
					  v8_field(&heap, frame->code, v8->config.shared_script),
					  V8_SCRIPT_ID),
				 target_u32(r, frame->code - 1 + v8->config.shared_literal_id)) ==
	       frame->check;
}
