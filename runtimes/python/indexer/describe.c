#include "runtimes/python/indexer/describe.h"

#include "indexer/code/accessors.h"

#define LOOP_FUNCTION "_PyEval_EvalFrameDefault"
#define FIRST_MINOR_WITH_JIT 13

static struct reader variable(const struct elf_file *elf, const char *name)
{
	uint64_t vaddr = elf_symbols_address(elf, name);

	return vaddr ? elf_file_at(elf, vaddr) : reader_of(NULL, 0);
}

/* Py_Version came with 3.11. Before that, go by what each release added to the API. */
static uint8_t find_minor(const struct elf_file *elf)
{
	struct reader version = variable(elf, "Py_Version");
	uint32_t hex = reader_u32(&version);

	if (hex)
		return hex >> 16 & 0xff;
	if (elf_symbols_address(elf, "Py_NewRef"))
		return 10;
	return elf_symbols_address(elf, "PyCMethod_New") ? 9 : 0;
}

static uint64_t published_word(struct reader table, size_t at)
{
	reader_seek(&table, at);
	return reader_u64(&table);
}

/* The table is part of the file's initial data, so no process need be read. */
static enum python_fault read_published(struct reader table, struct python_config *config)
{
	const struct python_published *at = python_published_layout(config->minor);
	uint16_t fields[sizeof(at->fields) / sizeof(uint16_t)];

	if (table.len < 8 || memcmp(table.data, PYTHON_PUBLISHED_COOKIE, 8) != 0)
		return PYTHON_UNKNOWN_TABLE;
	if (published_word(table, PYTHON_PUBLISHED_FREE_THREADED))
		config->head = PYTHON_FREE_THREADED_HEAD;
	/* These come late in the table, so a field that is added before them shows here. */
	if (published_word(table, at->object_type) - config->head != PYTHON_OBJECT_TYPE ||
	    published_word(table, at->bytes_data) - config->head != PYTHON_BYTES_DATA ||
	    published_word(table, at->str_state) - config->head != PYTHON_STR_STATE)
		return PYTHON_UNKNOWN_TABLE;
	memcpy(fields, &at->fields, sizeof(fields));
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		uint64_t offset = fields[i] ? published_word(table, fields[i]) : 0;

		if (offset > UINT16_MAX)
			return PYTHON_UNKNOWN_TABLE;
		fields[i] = (uint16_t)offset;
	}
	memcpy(&config->layout, fields, sizeof(fields));
	return PYTHON_READABLE;
}

/* How much of an object holds the fields at @offsets. */
static size_t size_with(const uint16_t offsets[4])
{
	size_t size = 0;

	for (size_t i = 0; i < 4; i++)
		size = MAX(size, (offsets[i] & ~(size_t)7) + 8);
	return size;
}

static enum python_fault find_layout(const struct elf_file *elf, struct python_config *config)
{
	const struct python_layout *at = &config->layout;
	enum python_fault fault = PYTHON_READABLE;

	if (config->minor < PYTHON_FIRST_MINOR)
		return PYTHON_TOO_OLD;
	if (!config->runtime || !config->code_type)
		return PYTHON_NO_SYMBOLS;
	if (config->minor < PYTHON_FIRST_PUBLISHING_MINOR)
		config->layout = *python_fixed_layout(config->minor);
	else
		fault = read_published(variable(elf, "_PyRuntime"), config);

	size_t frame_size = size_with((uint16_t[]){ at->frame_previous, at->frame_code,
						    at->frame_position, at->frame_entry });
	size_t code_size = size_with(
		(uint16_t[]){ at->code_name, at->code_file, at->code_lines, at->code_first_line });

	config->version = python_version_place(config->minor);
	config->version.in_code += config->version.in_code ? config->head : 0;
	frame_size = MAX(frame_size, size_with((uint16_t[4]){ at->frame_copy }));
	config->frame_size = (uint8_t)frame_size;
	config->code_size = (uint8_t)code_size;
	return MAX(frame_size, code_size) < PYTHON_MAX_OBJECT ? fault : PYTHON_UNKNOWN_TABLE;
}

/* The compiler may move a function's unlikely code to a part of its own. */
static bool find_loop(const struct elf_symbols *symbols, struct index_runtime *out)
{
	out->loop[0] = accessor_code(symbols, LOOP_FUNCTION);
	out->loop[1] = accessor_code(symbols, LOOP_FUNCTION ".cold");
	return out->loop[0].size;
}

bool python_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		     struct index_runtime *out)
{
	if (!find_loop(symbols, out))
		return false;

	uint64_t loop = elf_symbols_address(elf, LOOP_FUNCTION);
	struct python_file file;

	memset(&file, 0, sizeof(file));
	file.config.minor = find_minor(elf);
	file.config.runtime = elf_symbols_address(elf, "_PyRuntime");
	file.config.code_type = elf_symbols_address(elf, "PyCode_Type");
	file.fault = find_layout(elf, &file.config);
	file.config.runtime -= loop;
	file.config.code_type -= loop;
	/* Each piece of the JIT's code has a frame of its own size, and jumps to the next. */
	if (file.config.minor >= FIRST_MINOR_WITH_JIT)
		file.config.compiled =
			accessor_compiled_code(elf, out->loop, (1u << COMPILED_MAX_SLOTS) - 1);
	file.config.compiled.text -= loop;
	out->code_off = out->loop[0].file_off;
	memcpy(out->facts, &file, sizeof(file));
	return true;
}
