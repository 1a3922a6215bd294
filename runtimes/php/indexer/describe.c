#include "runtimes/php/indexer/describe.h"

#include "indexer/code/accessors.h"
#include "runtimes/php/indexer/layouts.h"

#define LOOP_FUNCTION "execute_ex"
#define VERSION_PREFIX "X-Powered-By: PHP/"
#define FIRST_WITH_JIT 800
#define VM_KIND_HYBRID 4
#define MIN_FIELD 64 /* the fields that are sought are further into their structures */

static unsigned int take_number(struct reader *r)
{
	unsigned int number = 0;

	for (uint8_t c; number < 100 && (c = reader_u8(r)) >= '0' && c <= '9';)
		number = number * 10 + (c - '0');
	return number;
}

/* No variable holds it before 8.3, but every build has the text of this header. */
static uint16_t find_release(const struct elf_file *elf)
{
	const uint8_t *at = memmem(elf->data, elf->size, VERSION_PREFIX, strlen(VERSION_PREFIX));
	struct reader r = reader_of(at, at ? elf->size - (size_t)(at - elf->data) : 0);

	reader_take(&r, strlen(VERSION_PREFIX));

	unsigned int major = take_number(&r);

	return (uint16_t)(major * 100 + take_number(&r));
}

static size_t read_fields(const struct elf_file *elf, const struct elf_symbols *symbols,
			  const char *function, const struct php_config *config, uint16_t out[4])
{
	struct references references;

	accessor_read(elf, symbols, function, &references);
	return accessor_fields(&references, config->globals, MIN_FIELD, out, 4);
}

/*
 * For a release that has no row. What moves from release to release is read from three accessors.
 * If a function's instructions have moved apart from its file name, its calls just get no line.
 */
static bool read_layout(const struct elf_file *elf, const struct elf_symbols *symbols,
			struct php_config *config)
{
	struct php_layout *layout = &config->layout;
	uint16_t fields[4];

	if (!read_fields(elf, symbols, "zend_is_executing", config, fields))
		return false;
	layout->globals_frame = fields[0];
	if (!read_fields(elf, symbols, "_zend_bailout", config, fields))
		return false;
	layout->globals_bailout = fields[0];

	/* Its other large offsets are into the globals. */
	size_t count = read_fields(elf, symbols, "zend_get_executed_filename_ex", config, fields);

	for (size_t i = 0; i < count; i++) {
		int moved = fields[i] - layout->function_file;

		if (fields[i] + 16 >= PHP_MAX_FUNCTION)
			continue;
		layout->function_file += moved;
		layout->function_ops += moved;
		layout->function_nr_ops += moved;
		return true;
	}
	return false;
}

static enum php_fault find_layout(const struct elf_file *elf, const struct elf_symbols *symbols,
				  struct php_config *config)
{
	uint16_t release = find_release(elf);

	config->layout = *php_nearest_layout(release);

	bool has_row = config->layout.release == release;

	config->layout.release = release;
	if (release && release < PHP_FIRST_RELEASE)
		return PHP_TOO_OLD;
	if (elf_symbols_address(elf, "executor_globals_id"))
		return PHP_THREAD_SAFE;
	return release && config->globals && (has_row || read_layout(elf, symbols, config)) ?
		       PHP_READABLE :
		       PHP_UNKNOWN_LAYOUT;
}

/* In the other kinds of VM, each instruction is a function, and so is the JIT's code. */
static bool jumps_to_compiled_code(const struct elf_file *elf, const struct elf_symbols *symbols)
{
	struct references references;

	accessor_read(elf, symbols, "zend_vm_kind", &references);
	references_for_each(it, &references)
		if (it->kind == REFERENCE_CONSTANT)
			return it->value == VM_KIND_HYBRID;
	return false;
}

bool php_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		  struct index_runtime *out)
{
	struct php_file file;

	out->loop[0] = accessor_code(symbols, LOOP_FUNCTION);
	if (!out->loop[0].size || !accessor_code(symbols, "zend_execute").size)
		return false;
	out->loop[1] = accessor_code(symbols, LOOP_FUNCTION ".cold");
	out->code_off = out->loop[0].file_off;
	memset(&file, 0, sizeof(file));
	file.code_vaddr = elf_symbols_address(elf, LOOP_FUNCTION);
	file.config.globals = elf_symbols_address(elf, "executor_globals");
	file.fault = find_layout(elf, symbols, &file.config);
	if (file.config.layout.release >= FIRST_WITH_JIT && jumps_to_compiled_code(elf, symbols))
		file.config.compiled = accessor_compiled_code(elf, out->loop, 0);
	memcpy(out->facts, &file, sizeof(file));
	return true;
}
