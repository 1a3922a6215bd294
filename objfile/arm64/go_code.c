#include "objfile/go_code.h"

#include "objfile/arm64/a64.h"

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
