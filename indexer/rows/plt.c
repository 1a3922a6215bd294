#include "indexer/rows/plt.h"

#include "bpf/abi/arch.h"
#include "indexer/rows/plt_stubs.h"

static const char *target_name(const struct plt *plt, const Elf64_Rela *relocation,
			       const Elf64_Shdr *dynsym)
{
	uint32_t type = ELF64_R_TYPE(relocation->r_info);

	if (type == ARCH_RELOC(IRELATIVE)) {
		struct elf_code code = elf_file_code(plt->elf, (uint64_t)relocation->r_addend, 1);
		const struct elf_symbol *resolver = elf_symbols_at(plt->symbols, code.file_off);

		return code.size && resolver ? resolver->name : "";
	}
	if (!dynsym || (type != ARCH_RELOC(JUMP_SLOT) && type != ARCH_RELOC(GLOB_DAT)))
		return "";

	struct reader r = elf_file_contents(plt->elf, dynsym);
	const Elf64_Shdr *names = elf_file_section_at(plt->elf, dynsym->sh_link);
	Elf64_Sym symbol;

	reader_seek(&r, ELF64_R_SYM(relocation->r_info) * sizeof(symbol));
	if (!elf_record(&r, &symbol, sizeof(symbol)))
		return "";
	return elf_string(elf_file_contents(plt->elf, names), symbol.st_name);
}

/* Skips the first @nr_relative relocations: they name nothing, and can fill megabytes. */
static void name_slots(struct plt *plt, const char *section_name, uint64_t nr_relative)
{
	const Elf64_Shdr *section = elf_file_section(plt->elf, section_name);
	struct reader r = elf_file_contents(plt->elf, section);

	reader_seek(&r, nr_relative * sizeof(Elf64_Rela));
	for (Elf64_Rela relocation; section && elf_record(&r, &relocation, sizeof(relocation));) {
		const char *name = target_name(plt, &relocation,
					       elf_file_section_at(plt->elf, section->sh_link));

		if (name[0])
			map_put(&plt->name_by_slot, relocation.r_offset, (void *)name);
	}
}

void plt_name_stub(struct plt *plt, const char *name, uint32_t file_off, uint32_t size)
{
	if (name)
		vec_push(&plt->symbols->all,
			 (struct elf_symbol){ .name = name,
					      .name_len = (uint32_t)strcspn(name, "@"),
					      .file_off = file_off,
					      .size = size,
					      .plt = true });
}

static int compare_code(const void *left, const void *right)
{
	const struct elf_code *a = left, *b = right;

	return COMPARE(a->file_off, b->file_off);
}

void plt_add(const struct elf_file *elf, struct elf_symbols *symbols, struct row_table *table)
{
	static const char *const names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	struct elf_code sections[ARRAY_SIZE(names)] = { 0 };
	struct plt plt = {
		.elf = elf,
		.symbols = symbols,
		.table = table,
		.lazy_relocations = elf_file_contents(elf, elf_file_section(elf, ".rela.plt")),
	};

	name_slots(&plt, ".rela.plt", 0);
	name_slots(&plt, ".rela.dyn", elf_file_dynamic(elf, DT_RELACOUNT));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const Elf64_Shdr *section = elf_file_section(elf, names[i]);

		if (section)
			sections[i] = elf_file_code(elf, section->sh_addr, section->sh_size);
	}
	qsort(sections, ARRAY_SIZE(sections), sizeof(sections[0]), compare_code);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		plt_stubs_add(&plt, sections[i]);
	map_fini(&plt.name_by_slot);
}
