#include "bpf/walk/step.h"

#include "tests/unit/check.h"
#include "tests/unit/flat_stack.h"

static __s16 random_offset(void)
{
	return (__s16)(8 * ((int)(check_random() % 12) - 8));
}

TEST(step_plain_is_the_same_as_step)
{
	struct step_source source;
	int stepped = 0;

	for (int round = 0; round < 50000; round++) {
		struct cursor general = { .known = (__u32)check_random() | 1 << ARCH_REG_SP };
		struct unwind_rule rule = {
			.kind = check_random() % 2 ? UNWIND_CFA : check_random() % NR_UNWIND_KINDS,
			.cfa_reg = check_random() % 20,
			.cfa_off = -random_offset(),
			.ra_saved = check_random() % 3,
			.regs_saved = RULE_REGS_SAVED(check_random() % 3, check_random() % 3),
			.ra_off = random_offset(),
			.fp_off = random_offset(),
			.aux_off = random_offset(),
		};

		if (!step_is_plain(&rule))
			continue;
		for (size_t i = 0; i < WORDS; i++)
			general.regs[i % ARCH_NR_REGS] = source.words[i] =
				check_random() % WORDS * 8;

		struct cursor plain = general;
		bool moved = step_plain(&source, &plain, &rule);

		CHECK_EQ(moved, step(&source, &general, &rule));
		if (!moved)
			continue;
		stepped++;
		CHECK_EQ(plain.pc, general.pc);
		CHECK_EQ(plain.known, general.known);
		for (size_t reg = 0; reg < ARCH_NR_REGS; reg++)
			CHECK(!((plain.known >> reg) & 1) || plain.regs[reg] == general.regs[reg]);
	}
	CHECK(stepped > 500);
}
