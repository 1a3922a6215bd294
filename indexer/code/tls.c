#include "indexer/code/tls.h"

#include "indexer/elf/elf_symbols.h"

static const struct tls_abi {
	uint16_t machine;
	uint32_t offset_reloc, descriptor_reloc, module_reloc;
	uint32_t control_size; /* of what lies between the thread pointer and the first block */
} abis[] = {
	{ EM_X86_64, R_X86_64_TPOFF64, R_X86_64_TLSDESC, R_X86_64_DTPMOD64 },
	{ EM_AARCH64, R_AARCH64_TLS_TPREL, R_AARCH64_TLSDESC, R_AARCH64_TLS_DTPMOD, 16 },
};

/* A program's block is the first: after the control block on arm64, and before it on x86-64. */
static uint64_t offset_in_program(const struct tls_abi *abi, const Elf64_Phdr *tls, uint64_t value)
{
	uint64_t mask = tls->p_align ? tls->p_align - 1 : 0;

	if (abi->control_size)
		return abi->control_size + ((tls->p_vaddr - abi->control_size) & mask) + value;
	return value - tls->p_memsz - (-(tls->p_vaddr + tls->p_memsz) & mask);
}

static const struct tls_abi *abi_of(const struct elf_file *elf)
{
	return &abis[elf->header.e_machine == abis[1].machine];
}

/* The relocation of a thread-local variable that is of @symbol or, if that is 0, at @vaddr. */
static struct tls_variable find_relocation(const struct elf_file *elf, uint64_t symbol,
					   uint64_t vaddr)
{
	static const int64_t tables[][2] = { { DT_RELA, DT_RELASZ }, { DT_JMPREL, DT_PLTRELSZ } };
	const struct tls_abi *abi = abi_of(elf);

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct reader rest = elf_file_at(elf, elf_file_dynamic(elf, tables[i][0]));
		struct reader r = reader_sub(&rest, elf_file_dynamic(elf, tables[i][1]));

		for (Elf64_Rela rela; elf_record(&r, &rela, sizeof(rela));) {
			uint32_t type = ELF64_R_TYPE(rela.r_info);
			enum tls_model model = type == abi->offset_reloc     ? TLS_INITIAL_EXEC :
					       type == abi->descriptor_reloc ? TLS_DESCRIPTOR :
					       type == abi->module_reloc     ? TLS_DYNAMIC :
									       TLS_NONE;

			if (model &&
			    (symbol ? ELF64_R_SYM(rela.r_info) == symbol : rela.r_offset == vaddr))
				return (struct tls_variable){ rela.r_offset, model };
		}
	}
	return (struct tls_variable){};
}

/* A file that only uses the variable will do, since the loader has told it where that is. */
struct tls_variable tls_by_name(const struct elf_file *elf, const char *name)
{
	const Elf64_Phdr *tls = elf_file_segment(elf, PT_TLS);
	Elf64_Sym symbol;
	uint64_t number = elf_symbols_find_dynamic(elf, name, STT_TLS, &symbol);

	if (!number)
		return (struct tls_variable){};

	struct tls_variable found = find_relocation(elf, number, 0);

	if (!found.model && tls && symbol.st_shndx != SHN_UNDEF && elf_file_is_program(elf))
		return (struct tls_variable){ offset_in_program(abi_of(elf), tls, symbol.st_value),
					      TLS_LOCAL_EXEC };
	return found;
}

struct tls_variable tls_by_code(const struct elf_file *elf, const struct references *references)
{
	struct tls_variable found = {};
	bool has_thread_pointer = false;

	references_for_each(it, references) {
		if (it->kind == REFERENCE_RETURN)
			break;
		/* Code may ask for the start of the file's block, and add the offset itself. */
		if (found.model == TLS_DYNAMIC && it->kind == REFERENCE_FIELD) {
			found.offset = (uint32_t)it->value;
			break;
		}
		if (found.model)
			continue;
		if (it->kind == REFERENCE_ADDRESS)
			found = find_relocation(elf, 0, it->value);
		else if (it->value && elf_file_is_program(elf) &&
			 (it->kind == REFERENCE_THREAD ||
			  (it->kind == REFERENCE_FIELD && has_thread_pointer)))
			found = (struct tls_variable){ it->value, TLS_LOCAL_EXEC };
		has_thread_pointer |= it->kind == REFERENCE_THREAD;
	}
	return found;
}
