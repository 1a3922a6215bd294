#include "runtimes/ruby/indexer/describe.h"

#include "indexer/code/accessors.h"
#include "indexer/code/tls.h"
#include "runtimes/ruby/indexer/layouts.h"

#define THREAD_FUNCTION "rb_thread_current"
#define CALLEE_SIZE 256 /* how much is read of a function that has no symbol */
#define SYMBOLS_IDS 16	/* in ruby_global_symbols, which starts with the last ID */
/*
 * YJIT's entry pushes three registers. It saves six more while it compiles a branch. ZJIT keeps a
 * frame pointer.
 */
#define YJIT_SLOTS (1 << 3 | 1 << 9)

static uint16_t find_release(const struct elf_file *elf)
{
	struct reader version = elf_file_at(elf, elf_symbols_address(elf, "ruby_api_version"));
	uint32_t major = reader_u32(&version);

	return (uint16_t)(major * 100 + reader_u32(&version));
}

/* Replaces @references by those of the first function that they call or jump to. */
static void follow(const struct elf_file *elf, struct references *references)
{
	uint64_t callee = 0;

	references_for_each(it, references)
		if (!callee && (it->kind == REFERENCE_CALL || it->kind == REFERENCE_JUMP))
			callee = it->value;
	references_read(elf, callee, CALLEE_SIZE, references);
}

/* On arm64, the variable is read by a function of its own. */
static struct tls_variable find_context(const struct elf_file *elf,
					const struct elf_symbols *symbols)
{
	struct tls_variable found = tls_by_name(elf, "ruby_current_ec");
	struct references references;

	accessor_read(elf, symbols, THREAD_FUNCTION, &references);
	for (int depth = 0; !found.model && depth < 2; depth++) {
		found = tls_by_code(elf, &references);
		follow(elf, &references);
	}
	return found;
}

/* The lookup compares an ID with the last, and then loads the array. */
static uint64_t find_names(const struct elf_file *elf, const struct elf_symbols *symbols)
{
	uint64_t table = elf_symbols_address(elf, "ruby_global_symbols");
	struct references references;

	accessor_read(elf, symbols, "rb_id2str", &references);
	for (int depth = 0; !table && depth < 2; depth++) {
		uint64_t last = 0;

		references_for_each(it, &references) {
			if (it->kind != REFERENCE_ADDRESS)
				continue;
			if (it->value == last + SYMBOLS_IDS)
				return it->value;
			last = it->value;
		}
		follow(elf, &references);
	}
	return table ? table + SYMBOLS_IDS : 0;
}

/* The last function that @name calls on its way to its first return, or 0. */
static uint64_t last_callee(const struct elf_file *elf, const struct elf_symbols *symbols,
			    const char *name)
{
	uint64_t start = elf_symbols_address(elf, name), size = accessor_code(symbols, name).size;
	uint64_t callee = 0;
	struct references references;

	accessor_read(elf, symbols, name, &references);
	references_for_each(it, &references) {
		if (it->kind == REFERENCE_RETURN)
			return callee;
		if (it->kind == REFERENCE_JUMP && it->value - start >= size)
			return it->value;
		if (it->kind == REFERENCE_CALL)
			callee = it->value;
	}
	return 0;
}

/* From 3.3 it is not exported, but two exported functions end by calling it. */
static struct index_code find_loop(const struct elf_file *elf, const struct elf_symbols *symbols)
{
	struct index_code code = accessor_code(symbols, "rb_vm_exec");
	uint64_t callee = last_callee(elf, symbols, "rb_iseq_eval");

	if (code.size || !callee || callee != last_callee(elf, symbols, "rb_iseq_eval_main"))
		return code;
	code.file_off = elf_file_code(elf, callee, 1).file_off;

	const struct elf_symbol *symbol = elf_symbols_at(symbols, code.file_off);

	code.size = symbol ? symbol->size : 0;
	return code;
}

/*
 * rb_during_gc() is vm->objspace->flags.during_gc. With a collector that is loaded, it is a call.
 */
static void find_collecting_flag(const struct elf_file *elf, const struct elf_symbols *symbols,
				 struct ruby_config *config)
{
	struct references references;
	uint16_t fields[3];

	accessor_read(elf, symbols, "rb_during_gc", &references);
	if (accessor_fields(&references, 0, 1, fields, ARRAY_SIZE(fields)) != 2)
		return;
	config->vm_heap = fields[0];
	config->heap_flags = fields[1];
	references_for_each(it, &references)
		if (it->kind == REFERENCE_SHIFT && it->value < 16)
			config->collecting_flag = (__u16)(1 << it->value);
}

static enum ruby_fault find_layout(const struct elf_file *elf, const struct elf_symbols *symbols,
				   struct ruby_config *config)
{
	uint16_t release = find_release(elf);
	struct references references;

	config->layout = *ruby_nearest_layout(release);
	/* No accessor tells what a frame means, which changes with Ruby's compilers. */
	if (config->layout.release != release) {
		config->layout.release = release;
		return release < RUBY_FIRST_RELEASE ? RUBY_TOO_OLD : RUBY_UNKNOWN_LAYOUT;
	}
	config->context = find_context(elf, symbols);
	config->names = find_names(elf, symbols);
	find_collecting_flag(elf, symbols, config);
	accessor_read(elf, symbols, "rb_shape_get_shape_by_id", &references);
	accessor_fields(&references, 0, 1, &config->vm_shapes, 1);
	return config->context.model ? RUBY_READABLE : RUBY_UNKNOWN_CODE;
}

bool ruby_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		   struct index_runtime *out)
{
	struct index_code code = accessor_code(symbols, THREAD_FUNCTION);
	struct ruby_file file;

	if (!code.size || !elf_symbols_address(elf, "ruby_api_version"))
		return false;
	out->loop[0] = find_loop(elf, symbols);
	out->code_off = code.file_off;
	memset(&file, 0, sizeof(file));
	file.code_vaddr = elf_symbols_address(elf, THREAD_FUNCTION);
	file.fault = find_layout(elf, symbols, &file.config);
	if (file.fault == RUBY_READABLE && !out->loop[0].file_off)
		file.fault = RUBY_UNKNOWN_CODE;
	file.config.compiled = accessor_compiled_code(
		elf, (struct index_code[2]){ { code.file_off } }, YJIT_SLOTS);
	memcpy(out->facts, &file, sizeof(file));
	return true;
}
