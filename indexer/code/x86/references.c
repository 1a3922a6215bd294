#include "indexer/code/references.h"

#include <Zydis/Zydis.h>

#define STACK_CANARY 0x28 /* from the thread pointer */

static void add_memory(const ZydisDecodedOperand *op, uint64_t next, struct references *out)
{
	uint64_t offset = (uint64_t)op->mem.disp.value;

	if (op->mem.segment == ZYDIS_REGISTER_FS) {
		if (offset != STACK_CANARY)
			references_add(out, REFERENCE_THREAD, offset);
	} else if (op->mem.base == ZYDIS_REGISTER_RIP) {
		references_add(out, REFERENCE_ADDRESS, next + offset);
	} else if (op->mem.base == ZYDIS_REGISTER_NONE) {
		references_add(out, REFERENCE_ADDRESS, offset);
	} else if (op->mem.base != ZYDIS_REGISTER_RSP &&
		   (op->mem.base != ZYDIS_REGISTER_RBP || op->mem.disp.value >= 0)) {
		references_add(out, REFERENCE_FIELD, offset);
	}
}

static void add_instruction(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *ops,
			    uint64_t next, struct references *out)
{
	bool is_call = insn->mnemonic == ZYDIS_MNEMONIC_CALL;

	if (insn->mnemonic == ZYDIS_MNEMONIC_RET) {
		references_add(out, REFERENCE_RETURN, 0);
	} else if (is_call || insn->mnemonic == ZYDIS_MNEMONIC_JMP) {
		if (insn->raw.imm[0].is_relative)
			references_add(out, is_call ? REFERENCE_CALL : REFERENCE_JUMP,
				       next + (uint64_t)insn->raw.imm[0].value.s);
	} else if (insn->mnemonic == ZYDIS_MNEMONIC_SHR &&
		   ops[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		references_add(out, REFERENCE_SHIFT, ops[1].imm.value.u);
	} else if (insn->mnemonic == ZYDIS_MNEMONIC_MOV &&
		   ops[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		   ops[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		references_add(out, REFERENCE_CONSTANT, ops[1].imm.value.u);
	} else if (insn->mnemonic != ZYDIS_MNEMONIC_NOP) {
		for (int i = 0; i < insn->operand_count_visible; i++)
			if (ops[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
				add_memory(&ops[i], next, out);
	}
}

void references_read(const struct elf_file *elf, uint64_t vaddr, uint64_t size,
		     struct references *out)
{
	struct elf_code code = elf_file_code(elf, vaddr, size);
	struct reader r = elf_file_bytes(elf, code.file_off, code.size);
	ZydisDecodedOperand ops[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;

	out->len = 0;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	while (reader_left(&r) && ZYAN_SUCCESS(ZydisDecoderDecodeFull(
					  &decoder, r.data + r.pos, reader_left(&r), &insn, ops))) {
		reader_take(&r, insn.length);
		add_instruction(&insn, ops, vaddr + r.pos, out);
	}
}
