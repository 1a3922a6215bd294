#include "runtimes/dotnet/indexer/describe.h"

#define VERSION_MARK "@(#)Version "

static uint32_t release_of(const struct elf_file *elf)
{
	const uint8_t *mark = memmem(elf->data, elf->size, VERSION_MARK, strlen(VERSION_MARK));
	struct reader text = reader_of(mark, mark ? (size_t)(elf->data + elf->size - mark) : 0);
	uint32_t release = 0;

	reader_take(&text, strlen(VERSION_MARK));
	for (uint8_t digit; (digit = reader_u8(&text) - '0') < 10 && release < 1000;)
		release = release * 10 + digit;
	return release;
}

bool dotnet_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		     struct index_runtime *out)
{
	Elf64_Sym table;

	if (!elf->code.len || !elf_symbols_find_dynamic(elf, "g_dacTable", STT_OBJECT, &table) ||
	    table.st_shndx == SHN_UNDEF)
		return false;

	const struct elf_code *code = &elf->code.items[0];
	struct dotnet_file file = { (int64_t)(table.st_value - code->vaddr), code->size,
				    release_of(elf) };

	out->code_off = code->file_off;
	memcpy(out->facts, &file, sizeof(file));
	return true;
}
