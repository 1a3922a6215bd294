#include "indexer/label_places.h"

#include "bpf/abi/labels.h"
#include "indexer/elf/elf_symbols.h"
#include "runtimes/go/indexer/runtime.h"

#define CONTEXT_SYMBOL "otel_thread_ctx_v1"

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

static void find_relocation(const struct elf_file *elf, const struct tls_abi *abi, int64_t table,
			    int64_t size, uint64_t symbol, struct index_labels *out)
{
	struct reader rest = elf_file_at(elf, elf_file_dynamic(elf, table));
	struct reader r = reader_sub(&rest, elf_file_dynamic(elf, size));

	for (Elf64_Rela rela; !out->tls_model && elf_record(&r, &rela, sizeof(rela));) {
		uint32_t type = ELF64_R_TYPE(rela.r_info);

		if (ELF64_R_SYM(rela.r_info) != symbol)
			continue;
		out->tls_at = rela.r_offset - elf->code.items[0].vaddr;
		out->tls_model = type == abi->offset_reloc     ? TLS_INITIAL_EXEC :
				 type == abi->descriptor_reloc ? TLS_DESCRIPTOR :
				 type == abi->module_reloc     ? TLS_DYNAMIC :
								 TLS_NONE;
	}
}

/* A file that only uses the variable will do, since the loader has told it where that is. */
static void find_context(const struct elf_file *elf, struct index_labels *out)
{
	const struct tls_abi *abi = &abis[elf->header.e_machine == abis[1].machine];
	const Elf64_Phdr *tls = elf_file_segment(elf, PT_TLS);
	Elf64_Sym symbol;
	uint64_t number = elf_symbols_find_dynamic(elf, CONTEXT_SYMBOL, STT_TLS, &symbol);

	if (!number || !elf->code.len)
		return;
	out->code_off = elf->code.items[0].file_off;
	find_relocation(elf, abi, DT_RELA, DT_RELASZ, number, out);
	find_relocation(elf, abi, DT_JMPREL, DT_PLTRELSZ, number, out);
	if (!out->tls_model && tls && symbol.st_shndx != SHN_UNDEF && elf_file_is_program(elf)) {
		out->tls_model = TLS_LOCAL_EXEC;
		out->tls_at = offset_in_program(abi, tls, symbol.st_value);
	}
}

void label_places_write(const struct elf_file *elf, const struct go_pclntab *go,
			struct index_writer *writer)
{
	struct index_labels labels = {};

	find_context(elf, &labels);
	if (go)
		go_runtime_find_labels(elf, go, &labels);
	if (!labels.tls_model && !labels.go_labels)
		return;
	index_writer_begin(writer, INDEX_LABELS);
	index_writer_put(writer, &labels, sizeof(labels));
}
