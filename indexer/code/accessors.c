#include "indexer/code/accessors.h"

#define MAX_ACCESSOR_SIZE 1024
#define MAX_FIELD 8192

struct index_code accessor_code(const struct elf_symbols *symbols, const char *name)
{
	size_t len = strlen(name);

	vec_for_each(symbol, &symbols->all)
		if (!symbol->plt && !symbol->from_debug_file && symbol->name_len == len &&
		    memcmp(symbol->name, name, len) == 0)
			return (struct index_code){ symbol->file_off, symbol->size };
	return (struct index_code){};
}

struct compiled_code accessor_compiled_code(const struct elf_file *elf,
					    const struct index_code callers[2], uint32_t slots)
{
	vec_for_each(text, &elf->code) {
		struct compiled_code code = { text->vaddr, text->size, slots,
					      .callers = { { 0, text->size } } };

		if (callers[0].file_off - text->file_off >= text->size)
			continue;
		for (size_t i = 0; callers[0].size && i < ARRAY_SIZE(code.callers); i++) {
			code.callers[i].at = callers[i].file_off - text->file_off;
			code.callers[i].size = callers[i].size;
		}
		return code;
	}
	return (struct compiled_code){};
}

void accessor_read(const struct elf_file *elf, const struct elf_symbols *symbols, const char *name,
		   struct references *out)
{
	references_read(elf, elf_symbols_address(elf, name),
			MIN(accessor_code(symbols, name).size, MAX_ACCESSOR_SIZE), out);
}

size_t accessor_fields(const struct references *references, uint64_t variable, uint16_t least,
		       uint16_t *out, size_t max)
{
	size_t count = 0;

	references_for_each(it, references) {
		bool is_of_variable = it->kind == REFERENCE_ADDRESS && variable;
		uint64_t offset = it->value - (is_of_variable ? variable : 0);

		if ((is_of_variable || it->kind == REFERENCE_FIELD) && offset >= least &&
		    offset < MAX_FIELD && count < max)
			out[count++] = (uint16_t)offset;
	}
	return count;
}
