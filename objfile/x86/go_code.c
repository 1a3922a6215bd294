#include "objfile/go_code.h"

#include <Zydis/Zydis.h>

void go_code_addresses(const struct elf_file *elf, struct elf_code code,
		       void (*found)(const struct elf_file *elf, uint64_t vaddr, void *ctx),
		       void *ctx)
{
	struct reader r = elf_file_bytes(elf, code.file_off, code.size);
	ZydisDecoder decoder;
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand ops[ZYDIS_MAX_OPERAND_COUNT];

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	while (reader_left(&r) && ZYAN_SUCCESS(ZydisDecoderDecodeFull(
					  &decoder, r.data + r.pos, reader_left(&r), &insn, ops))) {
		reader_take(&r, insn.length);
		if ((insn.mnemonic != ZYDIS_MNEMONIC_MOV && insn.mnemonic != ZYDIS_MNEMONIC_LEA) ||
		    insn.operand_width != 64 || ops[1].type != ZYDIS_OPERAND_TYPE_MEMORY ||
		    ops[1].mem.base != ZYDIS_REGISTER_RIP)
			continue;
		found(elf, code.vaddr + r.pos + (uint64_t)ops[1].mem.disp.value, ctx);
	}
}
