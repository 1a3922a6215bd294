/* Attaches to V8: completes its published constants, and finds its builtins. */
#include "runtimes/v8/v8.h"

#include "base/alloc.h"

#define FIRST_MAJOR 10
#define MAX_BUILTINS_SIZE (64 << 20)

static const enum v8_constant needed[] = {
	V8_FUNCTION_SHARED, V8_SHARED_NAME,	     V8_SHARED_SCRIPT,
	V8_SHARED_FLAGS,    V8_SCOPE_FIRST_VARIABLE, V8_BYTECODE_DATA,
	V8_KIND_BASELINE,   V8_TYPE_SHARED,	     V8_TYPE_ODDBALL,
	V8_TYPE_SCRIPT,	    V8_TYPE_SCOPE,	     V8_TYPE_BYTECODE,
	V8_TYPE_CODE,
};

/* V8 10 and 11 leave these out. */
static void fill_in(uint16_t *constants)
{
	constants[V8_CODE_FLAGS] = constants[V8_CODE_FLAGS] ?: 48;
	constants[V8_DEOPT_LITERALS] = constants[V8_DEOPT_LITERALS] ?: 2;
	constants[V8_DEOPT_SHARED] = constants[V8_DEOPT_SHARED] ?: 6;
	constants[V8_DEOPT_INLINING] = constants[V8_DEOPT_INLINING] ?: 7;
}

static int check_layout(const uint16_t *constants, struct error *err)
{
	bool is_known = constants[V8_MAJOR] >= FIRST_MAJOR &&
			constants[V8_SCRIPT_LINE_ENDS] + 8 == V8_SCRIPT_ID &&
			constants[V8_SHARED_FLAGS] + 8 <= V8_SHARED_SIZE &&
			constants[V8_SHARED_SCRIPT] < V8_SHARED_SIZE &&
			constants[V8_FUNCTION_SHARED] <= UINT8_MAX;

	if (!constants[V8_TAGGED_SIZE])
		return error_msg(err, -ENOTSUP,
				 "this V8 %u.%u has no v8dbg symbols; do not strip it",
				 constants[V8_MAJOR], constants[V8_MINOR]);
	if (constants[V8_TAGGED_SIZE] != 8)
		return error_msg(err, -ENOTSUP, "this V8 %u.%u compresses pointers; use a perf map",
				 constants[V8_MAJOR], constants[V8_MINOR]);
	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		is_known &= constants[needed[i]] != 0;
	if (!is_known)
		return error_msg(
			err, -ENOTSUP,
			"the layout of V8 %u.%u is not known; use Node 18 or later, or upgrade smolder",
			constants[V8_MAJOR], constants[V8_MINOR]);
	return 0;
}

static int find_builtins(const struct index_runtime *facts, const struct v8_file *file,
			 uint64_t code_addr, struct target_reader *r, struct index_code *out,
			 struct error *err)
{
	*out = file->builtins;
	if (out->size)
		return 0;
	if (!file->builtins_variable || !file->builtins_size_variable)
		return error_msg(err, -ENOTSUP,
				 "this V8 has no symbol for its builtins; do not strip it");

	uint64_t addr = target_u64(r, code_addr + file->builtins_variable);

	*out = (struct index_code){ (uint32_t)(addr - code_addr + facts->code_off),
				    target_u32(r, code_addr + file->builtins_size_variable) };
	if (!addr || !out->size || out->size > MAX_BUILTINS_SIZE)
		return error_msg(err, -EAGAIN, "this V8 has not finished starting");
	return 0;
}

static int attach(const struct index_runtime *facts, uint64_t code_addr, struct target_reader *r,
		  struct jit_target *out, struct error *err)
{
	AUTO(free) struct v8 *v8 = xcalloc(1, sizeof(*v8));
	uint16_t *constants = v8->file.constants;

	memcpy(&v8->file, facts->facts, sizeof(v8->file));
	fill_in(constants);
	if (check_layout(constants, err) < 0 ||
	    find_builtins(facts, &v8->file, code_addr, r, &out->code_in_file, err) < 0)
		return error_code(err);

	/* V8 12 put the fields that the sandbox must trust first. */
	bool has_wrappers = constants[V8_CODE_WRAPPER];

	v8->config =
		(struct v8_config){ .shared_type = constants[V8_TYPE_SHARED],
				    .oddball_type = constants[V8_TYPE_ODDBALL],
				    .function_shared = (uint8_t)constants[V8_FUNCTION_SHARED],
				    .shared_script = (uint8_t)constants[V8_SHARED_SCRIPT],
				    .shared_literal_id = (uint8_t)(constants[V8_SHARED_FLAGS] + 4),
				    .code_bytecode = has_wrappers ? 8 : 16 };
	v8->code_positions = has_wrappers ? 16 : 24;
	v8->bytecode_positions = has_wrappers ? 24 : 32;
	v8->bytecode_sizes = v8->file.bytecode_sizes ? code_addr + v8->file.bytecode_sizes : 0;
	v8->operand_counts = v8->file.operand_counts ? code_addr + v8->file.operand_counts : 0;
	memcpy(out->config, &v8->config, sizeof(v8->config));
	out->state = TAKE(v8);
	return 0;
}

static void detach(void *state)
{
	v8_lines_fini(&((struct v8 *)state)->lines);
	free(state);
}

const struct jit_module v8_module = {
	.walker = WALKER_V8,
	.has_code_in_file = true,
	.names_move = true,
	.collector = "(garbage collector)",
	.describe = v8_describe,
	.attach = attach,
	.detach = detach,
	.name = v8_name,
	.is_current = v8_is_current,
};
