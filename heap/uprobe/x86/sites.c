#include "heap/uprobe/sites.h"

#include <Zydis/Zydis.h>

#include "base/cleanup.h"
#include "base/map.h"

#define MAX_ENTRY_INSTRUCTIONS 8
#define MAX_INSTRUCTIONS 20000

struct decoded {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
};

static bool decode(sites_reader *read, void *ctx, uint64_t file_off, struct decoded *out)
{
	size_t len = read(ctx, file_off, out->bytes, sizeof(out->bytes));
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return ZYAN_SUCCESS(
		ZydisDecoderDecodeFull(&decoder, out->bytes, len, &out->insn, out->operands));
}

/* See branch_setup_xol_ops() and push_setup_xol_ops() in arch/x86/kernel/uprobes.c. */
static bool is_emulated(const struct decoded *d)
{
	const uint8_t *bytes = d->bytes;
	uint8_t push = bytes[0] == 0x41 ? bytes[1] : bytes[0];

	return (push >= 0x50 && push <= 0x57) || bytes[0] == 0x90 || bytes[0] == 0xe8 ||
	       bytes[0] == 0xe9 || bytes[0] == 0xeb || (bytes[0] >= 0x70 && bytes[0] <= 0x7f) ||
	       (bytes[0] == 0x0f && bytes[1] >= 0x80 && bytes[1] <= 0x8f);
}

static bool spoils_entry(const struct decoded *d, unsigned int nr_args)
{
	/* The stepper takes rbp and rbx for the caller's. The arguments come last. */
	static const ZydisRegister kept[] = { ZYDIS_REGISTER_RIP, ZYDIS_REGISTER_RSP,
					      ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RBX,
					      ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI,
					      ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RCX };

	for (size_t i = 0; i < d->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &d->operands[i];

		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;

		ZydisRegister reg = operand->reg.value;
		ZydisRegister whole =
			ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

		for (size_t k = 0; k < MIN(4 + nr_args, ARRAY_SIZE(kept)); k++)
			if (reg == kept[k] || whole == kept[k])
				return true;
	}
	return false;
}

struct site sites_entry(sites_reader *read, void *ctx, uint64_t function, unsigned int nr_args)
{
	uint64_t at = function;
	struct decoded d;

	for (int i = 0; i < MAX_ENTRY_INSTRUCTIONS && decode(read, ctx, at, &d); i++) {
		if (is_emulated(&d))
			return (struct site){ at, true };
		if (spoils_entry(&d, nr_args))
			break;
		at += d.insn.length;
	}
	return (struct site){ function, false };
}

static bool ends_path(const ZydisDecodedInstruction *insn)
{
	return insn->meta.category == ZYDIS_CATEGORY_UNCOND_BR ||
	       insn->meta.category == ZYDIS_CATEGORY_RET || insn->mnemonic == ZYDIS_MNEMONIC_UD2 ||
	       insn->mnemonic == ZYDIS_MNEMONIC_INT3 || insn->mnemonic == ZYDIS_MNEMONIC_HLT;
}

/* A breakpoint in the middle of an instruction would change it, so no two may overlap. */
static bool overlaps_another(const struct map *lengths, uint64_t at)
{
	for (uint64_t back = 1; back < ZYDIS_MAX_INSTRUCTION_LENGTH && back <= at; back++)
		if (map_get_num(lengths, at - back) > back)
			return true;
	return false;
}

size_t sites_returns(sites_reader *read, void *ctx, uint64_t function,
		     uint64_t out[SITES_MAX_RETURNS])
{
	AUTO(map) struct map lengths = {};
	VEC(uint64_t) paths = {};
	size_t count = 0, kept = 0;
	struct decoded d;

	vec_push(&paths, function);
	for (size_t path = 0; path < paths.len; path++) {
		bool after_call = false;

		for (uint64_t at = paths.items[path]; lengths.len < MAX_INSTRUCTIONS &&
						      !map_get_num(&lengths, at) &&
						      decode(read, ctx, at, &d);) {
			uint64_t next = at + d.insn.length;

			/*
			 * Padding or a function's first instruction, after a call: it does not
			 * return.
			 */
			if (after_call &&
			    (d.insn.mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
			     (d.insn.mnemonic == ZYDIS_MNEMONIC_ADD && !d.bytes[0] && !d.bytes[1])))
				break;
			map_put_num(&lengths, at, d.insn.length);
			after_call = d.insn.meta.category == ZYDIS_CATEGORY_CALL;
			if (d.insn.meta.category == ZYDIS_CATEGORY_RET && count < SITES_MAX_RETURNS)
				out[count++] = at;
			if (!after_call && d.insn.raw.imm[0].is_relative)
				vec_push(&paths, next + (uint64_t)d.insn.raw.imm[0].value.s);
			if (ends_path(&d.insn))
				break;
			at = next;
		}
	}
	vec_fini(&paths);
	for (size_t i = 0; i < count; i++)
		if (!overlaps_another(&lengths, out[i]))
			out[kept++] = out[i];
	return kept;
}
