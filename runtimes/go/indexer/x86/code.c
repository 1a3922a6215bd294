#include "runtimes/go/indexer/code.h"

#include <Zydis/Zydis.h>

struct instruction {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand ops[ZYDIS_MAX_OPERAND_COUNT];
};

/* Skips to the next MOV or LEA of a whole word, and past it. */
static bool next_move(struct reader *r, struct instruction *out)
{
	const ZydisDecodedInstruction *insn = &out->insn;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	while (reader_left(r) &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, r->data + r->pos, reader_left(r),
						   &out->insn, out->ops))) {
		reader_take(r, insn->length);
		if ((insn->mnemonic == ZYDIS_MNEMONIC_MOV ||
		     insn->mnemonic == ZYDIS_MNEMONIC_LEA) &&
		    insn->operand_width == 64)
			return true;
	}
	return false;
}

void go_code_addresses(const struct elf_file *elf, struct elf_code code,
		       void (*found)(const struct elf_file *elf, uint64_t vaddr, void *ctx),
		       void *ctx)
{
	struct reader r = elf_file_bytes(elf, code.file_off, code.size);

	for (struct instruction it; next_move(&r, &it);)
		if (it.ops[1].type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    it.ops[1].mem.base == ZYDIS_REGISTER_RIP)
			found(elf, code.vaddr + r.pos + (uint64_t)it.ops[1].mem.disp.value, ctx);
}

void go_code_stores(const struct elf_file *elf, struct elf_code code,
		    void (*found)(uint64_t offset, void *ctx), void *ctx)
{
	struct reader r = elf_file_bytes(elf, code.file_off, code.size);

	for (struct instruction it; next_move(&r, &it);) {
		const ZydisDecodedOperand *op = &it.ops[0];

		if (it.insn.mnemonic == ZYDIS_MNEMONIC_MOV &&
		    op->type == ZYDIS_OPERAND_TYPE_MEMORY && op->mem.base != ZYDIS_REGISTER_RIP &&
		    op->mem.base != ZYDIS_REGISTER_RSP)
			found((uint64_t)op->mem.disp.value, ctx);
	}
}
