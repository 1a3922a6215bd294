#include "indexer/rows/x86/insn.h"

#include <Zydis/Zydis.h>

#include "bpf/abi/arch.h"

/* rax, rdx, rcx, rsi, rdi and r8 to r11 */
#define CALLER_SAVED 0x0f37

static uint8_t dwarf_number(ZydisRegister reg)
{
	static const uint8_t by_encoding[] = {
		0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15
	};

	if (reg < ZYDIS_REGISTER_RAX || reg > ZYDIS_REGISTER_R15)
		return INSN_NO_REG;
	return by_encoding[reg - ZYDIS_REGISTER_RAX];
}

static uint8_t whole_reg(const ZydisDecodedOperand *op)
{
	return op->type == ZYDIS_OPERAND_TYPE_REGISTER ? dwarf_number(op->reg.value) : INSN_NO_REG;
}

static uint8_t enclosing_reg(const ZydisDecodedOperand *op)
{
	if (op->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return INSN_NO_REG;
	return dwarf_number(
		ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, op->reg.value));
}

/* Of an address that is one register plus a constant. */
static uint8_t base_reg(const ZydisDecodedOperand *op)
{
	if (op->type != ZYDIS_OPERAND_TYPE_MEMORY || op->mem.index != ZYDIS_REGISTER_NONE ||
	    op->mem.segment == ZYDIS_REGISTER_FS || op->mem.segment == ZYDIS_REGISTER_GS)
		return INSN_NO_REG;
	return dwarf_number(op->mem.base);
}

static void set_effect(struct insn *insn, enum insn_effect effect, uint8_t dst, uint8_t src,
		       int64_t offset)
{
	if (dst == INSN_NO_REG || src == INSN_NO_REG || offset != (int32_t)offset)
		return;
	insn->effect = effect;
	insn->dst = dst;
	insn->src = src;
	insn->offset = (int32_t)offset;
}

static void read_move(struct insn *insn, const ZydisDecodedOperand *to,
		      const ZydisDecodedOperand *from)
{
	if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
		set_effect(insn, EFFECT_STORE, base_reg(to), whole_reg(from), to->mem.disp.value);
	else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
		set_effect(insn, EFFECT_LOAD, whole_reg(to), base_reg(from), from->mem.disp.value);
	else
		set_effect(insn, EFFECT_COPY, whole_reg(to), whole_reg(from), 0);
}

static void read_effect(struct insn *insn, const ZydisDecodedInstruction *raw,
			const ZydisDecodedOperand *ops, uint64_t next)
{
	bool is_wide = raw->operand_width == 64;

	switch (raw->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		insn->effect = is_wide ? EFFECT_PUSH : EFFECT_OTHER;
		insn->src = raw->operand_count_visible ? whole_reg(ops) : INSN_NO_REG;
		break;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		insn->effect = is_wide ? EFFECT_POP : EFFECT_OTHER;
		insn->dst = raw->operand_count_visible ? whole_reg(ops) : INSN_NO_REG;
		break;
	case ZYDIS_MNEMONIC_MOV:
		read_move(insn, &ops[0], &ops[1]);
		break;
	case ZYDIS_MNEMONIC_LEA:
		if (ops[1].mem.base == ZYDIS_REGISTER_RIP)
			insn->target = next + (uint64_t)ops[1].mem.disp.value;
		set_effect(insn, EFFECT_COPY, whole_reg(ops), base_reg(&ops[1]),
			   ops[1].mem.disp.value);
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (ops[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			set_effect(insn, EFFECT_COPY, whole_reg(ops), whole_reg(ops),
				   raw->mnemonic == ZYDIS_MNEMONIC_ADD ? ops[1].imm.value.s :
									 -ops[1].imm.value.s);
		break;
	case ZYDIS_MNEMONIC_XOR:
		if (enclosing_reg(&ops[0]) == enclosing_reg(&ops[1]))
			set_effect(insn, EFFECT_CLEAR, enclosing_reg(ops), enclosing_reg(ops), 0);
		break;
	case ZYDIS_MNEMONIC_LEAVE:
		insn->effect = EFFECT_LEAVE;
		break;
	case ZYDIS_MNEMONIC_SYSCALL:
		insn->effect = EFFECT_SYSCALL;
		insn->written |= 1; /* the result, in rax */
		break;
	default:
		break;
	}
}

static enum insn_flow flow_of(const ZydisDecodedInstruction *raw)
{
	switch (raw->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
		return FLOW_PADDING;
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return FLOW_JUMP;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
		return FLOW_TRAP;
	default:
		return raw->meta.category == ZYDIS_CATEGORY_COND_BR && raw->raw.imm[0].is_relative ?
			       FLOW_BRANCH :
			       FLOW_NEXT;
	}
}

bool insn_decode(struct reader code, uint64_t vaddr, struct insn *insn)
{
	ZydisDecoder decoder;
	ZydisDecoderContext context;
	ZydisDecodedInstruction raw;
	ZydisDecodedOperand ops[ZYDIS_MAX_OPERAND_COUNT];

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!reader_left(&code) ||
	    ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, &context, code.data + code.pos,
						      reader_left(&code), &raw)))
		return false;
	*insn = (struct insn){ flow_of(&raw), .size = raw.length, .dst = INSN_NO_REG,
			       .src = INSN_NO_REG };
	if (raw.raw.imm[0].is_relative)
		insn->target = vaddr + raw.length + (uint64_t)raw.raw.imm[0].value.s;
	if (insn->flow == FLOW_CALL)
		insn->written = CALLER_SAVED;
	if (insn->flow != FLOW_NEXT || !raw.operand_count)
		return true;
	if (ZYAN_FAILED(
		    ZydisDecoderDecodeOperands(&decoder, &context, &raw, ops, raw.operand_count)))
		return false;
	for (int i = 0; i < raw.operand_count; i++) {
		uint8_t reg = ops[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ?
				      enclosing_reg(&ops[i]) :
				      INSN_NO_REG;

		if (reg < ARCH_NR_REGS)
			insn->written |= 1u << reg;
	}
	read_effect(insn, &raw, ops, vaddr + raw.length);
	return true;
}
