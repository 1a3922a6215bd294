/* The stepper and the reading of frames as they are on arm64. */
#define __TARGET_ARCH_arm64 /* NOLINT(bugprone-reserved-identifier) */
#define cfi_row_add arm64_cfi_row_add
#include "bpf/walk/step.h"

#include "base/cleanup.h"
#include "indexer/rows/arm64/frame.h"
#include "indexer/rows/cfi_row.h"
#include "tests/unit/check.h"
#include "tests/unit/flat_stack.h"

#define SIGNATURE (UINT64_C(0x5a) << 48)
#define X29 ARCH_REG_FP
#define X30 ARCH_REG_RA

static struct cursor interrupted(__u64 sp, __u64 fp, __u64 link)
{
	return (struct cursor){ .regs = { [ARCH_REG_SP] = sp, [X29] = fp, [X30] = link },
				.known = ARCH_ALL_REGS,
				.code_mask = code_mask_below(0xffffc0de0000) };
}

static struct unwind_rule rule_after(const uint32_t *code, size_t count)
{
	struct frame frame = { 0 };

	for (size_t i = 0; i < count; i++)
		frame_apply(&frame, code[i]);
	return frame_rule(&frame);
}

static bool step_by(struct step_source *stack, struct cursor *c, struct unwind_rule rule)
{
	return step(stack, c, &rule);
}

static const uint32_t function[] = {
	0xd503233f, /* paciasp */
	0xa9bd7bfd, /* stp x29, x30, [sp, #-48]! */
	0x910003fd, /* mov x29, sp */
	0xcb2063ff, /* sub sp, sp, x0 */
	0x94000010, /* bl */
	0x910003bf, /* mov sp, x29 */
	0xa8c37bfd, /* ldp x29, x30, [sp], #48 */
	0xd50323bf, /* autiasp */
};

TEST(arm64_finds_the_caller_at_each_instruction_of_a_function)
{
	const __u64 ra = 0x4000, signed_ra = ra | SIGNATURE;
	/* The stack pointer, x29 and x30 ahead of each instruction, and of the return. */
	const __u64 regs[][3] = {
		{ 256, 512, ra },	 { 256, 512, signed_ra }, { 208, 512, signed_ra },
		{ 208, 208, signed_ra }, { 64, 208, signed_ra },  { 64, 208, 0x9000 },
		{ 208, 208, 0x9000 },	 { 256, 512, signed_ra }, { 256, 512, ra },
	};
	struct step_source stack = { { [208 / 8] = 512, signed_ra } };

	for (size_t done = 0; done <= ARRAY_SIZE(function); done++) {
		struct cursor c = interrupted(regs[done][0], regs[done][1], regs[done][2]);

		CHECK(step_by(&stack, &c, rule_after(function, done)));
		CHECK_EQ(c.pc, ra - 1);
		CHECK_EQ(c.regs[ARCH_REG_SP], 256);
		CHECK_EQ(c.regs[X29], 512);
	}
}

TEST(arm64_trusts_the_link_register_only_where_it_was_interrupted)
{
	struct step_source stack = { 0 };
	struct cursor c = interrupted(64, 0, 0x4000);

	CHECK(step_by(&stack, &c, rule_after(NULL, 0)));
	CHECK(!step_by(&stack, &c, rule_after(NULL, 0)));
	CHECK_EQ(rule_after(&function[4], 1).kind, UNWIND_UNSUPPORTED);
}

TEST(arm64_signatures_take_the_bits_above_the_address_space)
{
	CHECK_EQ(code_mask_below(0x7fd1230000), (UINT64_C(1) << 39) - 1);
	CHECK_EQ(code_mask_below(0x3ffe1230000), (UINT64_C(1) << 42) - 1);
}

TEST(arm64_stops_in_unread_code_that_may_be_a_leaf)
{
	const struct unwind_rule unread = { .kind = UNWIND_NO_TABLE, .ra_saved = SAVED_IN_REG };
	struct step_source stack = { { [128 / 8] = 512, 0x4000 | SIGNATURE } };
	struct cursor leaf = interrupted(64, 128, 0x5000), framed = interrupted(64, 128, 0x4000);

	CHECK(!step_by(&stack, &leaf, unread));
	CHECK(step_by(&stack, &framed, unread));
	CHECK_EQ(framed.pc, 0x4000 - 1);
}

TEST(arm64_needs_a_frame_record_to_go_on_from_a_frame_record)
{
	static const uint32_t no_record[] = { 0xf81f0ffe /* str x30, [sp, #-16]! */ };
	struct step_source stack = { { [64 / 8] = 208, 0x4000, 0x6000, [208 / 8] = 512, 0x5000 } };
	struct cursor c = interrupted(64, 64, 0);

	CHECK(step_by(&stack, &c, (struct unwind_rule){ .kind = UNWIND_NO_TABLE }));

	struct cursor other = c;

	CHECK(!step_by(&stack, &other, rule_after(no_record, 1)));
	CHECK(step_by(&stack, &c, rule_after(function, 3)));
	CHECK_EQ(c.pc, 0x5000 - 1);
	CHECK_EQ(c.regs[ARCH_REG_SP], 256);
}

/* The rule at the @nth instruction of @code, all of which CFI has described by @rule. */
static struct unwind_rule mended(const uint32_t *code, size_t size, struct unwind_rule rule,
				 uint32_t nth)
{
	struct elf_file elf = { .data = (const uint8_t *)code, .size = size };
	AUTO(row_table) struct row_table table = { 0 };

	cfi_row_add(&elf, &table, LAYER_EH_FRAME, 0, (uint32_t)size, &rule);
	CHECK(row_table_find(&table, nth * A64_SIZE, &rule));
	return rule;
}

TEST(arm64_mends_a_prologue_that_is_described_late)
{
	struct unwind_rule entry = rule_after(NULL, 0);
	struct unwind_rule rule = mended(function, 3 * sizeof(*function), entry, 2);

	CHECK_EQ(mended(function, 3 * sizeof(*function), entry, 1).cfa_off, 0);
	CHECK_EQ(rule.cfa_off, 48);
	CHECK_EQ(rule.ra_saved, SAVED_AT_CFA);
	CHECK_EQ(rule.ra_off, -40);
}

TEST(arm64_mends_an_epilogue_that_is_not_described)
{
	static const uint32_t code[] = {
		0xa8c37bfd,	     /* ldp x29, x30, [sp], #48 */
		0xd50323bf,	     /* autiasp */
		A64_RET, 0x94000010, /* bl, on another path */
	};
	struct unwind_rule by_x29 = rule_after(function, 4), by_sp = rule_after(function, 2);

	CHECK_EQ(mended(code, sizeof(code), by_x29, 0).cfa_reg, X29);
	CHECK_EQ(mended(code, sizeof(code), by_x29, 1).kind, UNWIND_UNSUPPORTED);
	CHECK_EQ(mended(code, sizeof(code), by_x29, 2).ra_saved, SAVED_IN_REG);
	CHECK_EQ(mended(code, sizeof(code), by_x29, 3).cfa_reg, X29);
	CHECK_EQ(mended(code, sizeof(code), by_sp, 1).cfa_off, 0);
	CHECK_EQ(mended(code, sizeof(code), by_sp, 1).ra_saved, SAVED_IN_REG);
}

TEST(arm64_counts_what_the_plt_pushed_for_the_lazy_resolver)
{
	static const uint32_t call[] = { 0x94000010 };
	struct unwind_rule rule = { .kind = UNWIND_CFA,
				    .cfa_reg = ARCH_REG_SP,
				    .cfa_off = 208,
				    .ra_saved = SAVED_AT_CFA,
				    .ra_off = 8 };

	rule = mended(call, sizeof(call), rule, 0);
	CHECK_EQ(rule.cfa_off, 224);
	CHECK_EQ(rule.ra_off, -8);
}
