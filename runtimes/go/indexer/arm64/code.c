#include "runtimes/go/indexer/code.h"

#include "indexer/rows/arm64/a64.h"

void go_code_addresses(const struct elf_file *elf, struct elf_code code,
		       void (*found)(const struct elf_file *elf, uint64_t vaddr, void *ctx),
		       void *ctx)
{
	struct reader r = elf_file_bytes(elf, code.file_off, code.size);

	for (size_t at = 0; at < r.len; at += A64_SIZE) {
		uint64_t vaddr =
			a64_address(a64_at(r, at), a64_at(r, at + A64_SIZE), code.vaddr + at);

		if (vaddr)
			found(elf, vaddr, ctx);
	}
}

void go_code_stores(const struct elf_file *elf, struct elf_code code,
		    void (*found)(uint64_t offset, void *ctx), void *ctx)
{
	struct reader r = elf_file_bytes(elf, code.file_off, code.size);

	for (size_t at = 0; at < r.len; at += A64_SIZE) {
		uint32_t insn = a64_at(r, at), base = a64_rn(insn);

		/* STR with an unsigned offset. Go reaches its variables through x27. */
		if ((insn & 0xffc00000) == 0xf9000000 && base != 31 && base != 27)
			found((uint64_t)a64_bits(insn, 10, 12) * 8, ctx);
	}
}
