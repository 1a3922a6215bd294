#include "indexer/elf/elf_records.h"

bool elf_read_header(struct reader *r, Elf64_Ehdr *out)
{
	Elf32_Ehdr in = {};

	if (reader_left(r) <= EI_CLASS || r->data[r->pos + EI_CLASS] != ELFCLASS32)
		return elf_record(r, out, sizeof(*out));
	elf_record(r, &in, sizeof(in));
	*out = (Elf64_Ehdr){ {},	 in.e_type,	 in.e_machine, in.e_version, in.e_entry,
			     in.e_phoff, in.e_shoff,	 in.e_flags,   in.e_ehsize,  in.e_phentsize,
			     in.e_phnum, in.e_shentsize, in.e_shnum,   in.e_shstrndx };
	memcpy(out->e_ident, in.e_ident, EI_NIDENT);
	return !r->failed;
}

/* Defines elf_read_@name(). The rest are the fields of Elf64_@type, in order, taken from `in`. */
#define DEFINE_READER(name, type, ...)                                                      \
	bool elf_read_##name(const Elf64_Ehdr *header, struct reader *r, Elf64_##type *out) \
	{                                                                                   \
		Elf32_##type in = {};                                                       \
                                                                                            \
		if (!elf_is_32_bit(header))                                                 \
			return elf_record(r, out, sizeof(*out));                            \
		elf_record(r, &in, sizeof(in));                                             \
		*out = (Elf64_##type){ __VA_ARGS__ };                                       \
		return !r->failed;                                                          \
	}

DEFINE_READER(segment, Phdr, in.p_type, in.p_flags, in.p_offset, in.p_vaddr, in.p_paddr,
	      in.p_filesz, in.p_memsz, in.p_align)
DEFINE_READER(section, Shdr, in.sh_name, in.sh_type, in.sh_flags, in.sh_addr, in.sh_offset,
	      in.sh_size, in.sh_link, in.sh_info, in.sh_addralign, in.sh_entsize)
DEFINE_READER(symbol, Sym, in.st_name, in.st_info, in.st_other, in.st_shndx, in.st_value,
	      in.st_size)
DEFINE_READER(dynamic, Dyn, in.d_tag, { in.d_un.d_val })
DEFINE_READER(compression, Chdr, in.ch_type, 0, in.ch_size, in.ch_addralign)
