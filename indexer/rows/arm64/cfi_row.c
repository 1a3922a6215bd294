/*
 * LLVM before 15 describes a prologue only once it is over, and an epilogue never. So from where
 * the register that a rule counts from has moved, the instructions give the rule.
 */
#include "indexer/rows/cfi_row.h"

#include "bpf/abi/arch.h"
#include "indexer/rows/arm64/frame.h"

#define PLT_PUSHES 16
#define RESOLVER_PROLOGUE 0xa9b327e8 /* stp x8, x9, [sp, #-208]! */

static int16_t place_of(enum unwind_saved how, int16_t offset, bool in_register)
{
	if (in_register)
		return 0;
	return (int16_t)(how == SAVED_AT_CFA && offset < 0 && offset > INT16_MIN ? -offset :
										   FRAME_LOST);
}

/* False if a frame cannot hold @rule. */
static bool frame_of(const struct unwind_rule *rule, struct frame *frame)
{
	bool by_sp = rule->cfa_reg == ARCH_REG_SP;
	enum unwind_saved fp = RULE_FP_SAVED(rule);

	*frame = (struct frame){
		.sp = (int16_t)(by_sp ? rule->cfa_off : FRAME_LOST),
		.record = (int16_t)(by_sp ? 0 : rule->cfa_off),
		.saved_fp = place_of(fp, rule->fp_off, fp == SAVED_SAME),
		.saved_ra = place_of(rule->ra_saved, rule->ra_off,
				     rule->ra_saved == SAVED_IN_REG && rule->ra_off == ARCH_REG_RA),
	};
	return rule->kind == UNWIND_CFA && (by_sp || rule->cfa_reg == ARCH_REG_FP) &&
	       rule->cfa_off >= 0 && rule->cfa_off <= INT16_MAX;
}

static void add_checked(const struct elf_file *elf, struct row_table *table, enum row_layer layer,
			uint32_t file_off, uint32_t size, const struct unwind_rule *rule)
{
	struct reader code = elf_file_bytes(elf, file_off, size);
	struct frame described;
	bool readable = frame_of(rule, &described), stale = false;
	struct frame frame = described;

	for (size_t at = 0; readable && at + A64_SIZE <= code.len; at += A64_SIZE) {
		uint32_t insn = a64_at(code, at);
		enum a64_flow flow = a64_flow(insn);

		stale |= described.record ? frame.record != described.record :
					    frame.sp != described.sp;
		if (stale) {
			struct unwind_rule mended =
				frame_rule(insn == A64_RET ? &(struct frame){ 0 } : &frame);

			row_table_add(table, layer, file_off, (uint32_t)at, rule);
			row_table_add(table, layer, file_off + (uint32_t)at, A64_SIZE, &mended);
		}
		frame_apply(&frame, insn);
		if (flow != A64_NEXT && flow != A64_BRANCH && !a64_is_call(insn)) {
			frame = described;
			stale = false;
		}
	}
	row_table_add(table, layer, file_off, size, rule);
}

/* glibc's lazy resolver leaves out what the PLT has pushed, the return address among it. */
static struct unwind_rule with_plt_frame(struct unwind_rule rule, struct reader start)
{
	bool is_ahead =
		a64_is_hint(a64_at(start, 0)) && a64_at(start, A64_SIZE) == RESOLVER_PROLOGUE;
	bool is_above = rule.ra_saved == SAVED_AT_CFA && rule.ra_off == PLT_PUSHES - 8;

	if (rule.kind != UNWIND_CFA || rule.cfa_off > INT16_MAX || !(is_ahead || is_above))
		return rule;
	if (rule.cfa_off < 0)
		return frame_rule(&(struct frame){ 0 });
	rule.cfa_off += PLT_PUSHES;
	if (is_above)
		rule.ra_off -= PLT_PUSHES;
	if (RULE_FP_SAVED(&rule) == SAVED_AT_CFA)
		rule.fp_off -= PLT_PUSHES;
	return rule;
}

void cfi_row_add(const struct elf_file *elf, struct row_table *table, enum row_layer layer,
		 uint32_t file_off, uint32_t size, const struct unwind_rule *rule)
{
	struct reader start = elf_file_bytes(elf, file_off, UINT64_C(2) * A64_SIZE);
	struct unwind_rule mended = with_plt_frame(*rule, start);

	add_checked(elf, table, layer, file_off, size, &mended);
}
