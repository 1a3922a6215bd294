#include "capture/unwind.h"

#include "tests/unit/check.h"

#define BASE 0x7000 /* of the stack; code is at 0x100 times its rule's number */
#define SP ARCH_REG_SP
#define FP ARCH_REG_FP
#define WORD(n) (BASE + 8 * (n))
#define PLAIN(reg, off) \
	.kind = UNWIND_CFA, .cfa_reg = reg, .cfa_off = off, .ra_saved = SAVED_AT_CFA, .ra_off = -8

enum {
	NO_TABLE,
	LEAF,
	SAVES_FP,
	USES_FP,
	REALIGNED,
	SIGNAL,
	IN_R11,
	VFORK,
	ROOT,
	LATER,
	POPPED_FP,
	NR_RULES
};

#define PC(rule) (0x100 * (rule) + 0x10)

static struct {
	struct rows_header header;
	struct unwind_rule rules[NR_RULES];
	uint32_t rows[12];
} table = {
	.header = { NR_RULES, NR_RULES },
	.rules = {
		[LEAF] = { PLAIN(SP, 8) },
		[SAVES_FP] = { PLAIN(SP, 16), .fp_off = -16, .regs_saved = SAVED_AT_CFA },
		[USES_FP] = { PLAIN(FP, 16), .fp_off = -16, .regs_saved = SAVED_AT_CFA },
		[REALIGNED] = { .kind = UNWIND_CFA_DEREF, .cfa_reg = FP, .cfa_off = -8,
				.ra_saved = SAVED_AT_CFA, .ra_off = -8, .regs_saved = SAVED_AT_FP },
		[SIGNAL] = { .kind = UNWIND_SIGNAL },
		[IN_R11] = { PLAIN(11, 8) },
		[VFORK] = { .kind = UNWIND_CFA, .cfa_reg = SP, .ra_saved = SAVED_IN_REG, .ra_off = 5 },
		[POPPED_FP] = { PLAIN(SP, 8), .fp_off = -16, .regs_saved = SAVED_AT_CFA },
		[ROOT] = { .kind = UNWIND_ROOT },
	},
};

static uint64_t stack[1024], frames[MAX_USER_FRAMES];
static bool later_has_come;

static enum unwind_code find(void *ctx, uint64_t addr, struct unwind_rows *rows)
{
	if (addr / 0x100 == LATER && !later_has_come)
		return UNWIND_CODE_LATER;
	*rows = (struct unwind_rows){ &table.header, sizeof(table), addr };
	return addr / 0x100 < NR_RULES ? UNWIND_CODE_FOUND : UNWIND_CODE_NONE;
}

static struct unwind_walk walk_from(int rule, uint64_t fp)
{
	for (uint32_t i = 0; i < NR_RULES; i++)
		table.rows[i] = ROW(0x100 * i, i == LATER ? LEAF : i);
	return (struct unwind_walk){
		.cursor = { .pc = PC(rule), .regs = { [SP] = BASE, [FP] = fp }, .known = 0xffff },
		.stack = { BASE, (uint8_t *)stack, sizeof(stack) },
		.find = find,
		.frames = frames,
	};
}

TEST(unwind_carries_the_frame_pointer_through_code_that_reuses_it)
{
	struct unwind_walk walk = walk_from(SAVES_FP, 0xdead);

	stack[0] = WORD(10);
	stack[1] = PC(USES_FP);
	stack[11] = PC(ROOT);
	CHECK_EQ(unwind_run(&walk), STACK_WHOLE);
	CHECK_EQ(walk.nr_frames, 3);
	CHECK_EQ(frames[0], PC(SAVES_FP));
	CHECK_EQ(frames[1], PC(USES_FP) - 1);
}

TEST(unwind_takes_a_popped_register_as_it_is_when_the_copy_has_no_red_zone)
{
	struct unwind_walk walk = walk_from(POPPED_FP, WORD(10));

	stack[0] = PC(USES_FP);
	stack[11] = PC(ROOT);
	CHECK_EQ(unwind_run(&walk), STACK_WHOLE);
	CHECK_EQ(walk.nr_frames, 3);
}

TEST(unwind_follows_a_realigned_stack)
{
	struct unwind_walk walk = walk_from(REALIGNED, WORD(4));

	stack[3] = WORD(21);
	stack[4] = WORD(30);
	stack[20] = PC(USES_FP);
	stack[31] = PC(ROOT);
	CHECK_EQ(unwind_run(&walk), STACK_WHOLE);
	CHECK_EQ(walk.nr_frames, 3);
}

TEST(unwind_knows_every_register_after_a_signal_and_few_after_a_call)
{
	struct unwind_walk walk = walk_from(LEAF, 0);

	stack[0] = PC(SIGNAL);
	stack[1 + 5 + 3] = WORD(100); /* r11 */
	stack[1 + 5 + 15] = WORD(90); /* rsp */
	stack[1 + 5 + 16] = PC(IN_R11);
	stack[100] = PC(ROOT);
	CHECK_EQ(unwind_run(&walk), STACK_WHOLE);
	CHECK_EQ(frames[2], PC(IN_R11));

	walk = walk_from(LEAF, 0);
	walk.cursor.regs[11] = WORD(100);
	stack[0] = PC(IN_R11);
	CHECK_EQ(unwind_run(&walk), STACK_STUCK);
	CHECK_EQ(walk.nr_frames, 2);
}

TEST(unwind_finds_a_return_address_in_a_register_or_behind_a_return_probe)
{
	struct unwind_walk walk = walk_from(VFORK, 0);

	walk.cursor.regs[5] = PC(LEAF);
	walk.cursor.trampoline = stack[0] = 0x7fff0000;
	walk.cursor.hijacked[1].slot = WORD(0);
	walk.cursor.hijacked[1].ra = PC(ROOT);
	CHECK_EQ(unwind_run(&walk), STACK_WHOLE);
	CHECK_EQ(walk.nr_frames, 3);
}

TEST(unwind_uses_frame_pointers_without_a_table_but_not_wild_ones)
{
	const uint64_t wild[] = { 0, BASE - 16, WORD(2) + 1, WORD(5000), UINT64_MAX - 7 };
	struct unwind_walk walk = walk_from(NO_TABLE, WORD(2));

	stack[3] = PC(ROOT);
	CHECK_EQ(unwind_run(&walk), STACK_WHOLE);
	for (size_t i = 0; i < ARRAY_SIZE(wild); i++) {
		walk = walk_from(NO_TABLE, wild[i]);
		CHECK_EQ(unwind_run(&walk), STACK_STUCK);
		CHECK_EQ(walk.nr_frames, 1);
	}
}

TEST(unwind_goes_on_where_it_waited_and_stops_at_512_frames)
{
	struct unwind_walk walk = walk_from(LEAF, 0);

	for (size_t i = 0; i < ARRAY_SIZE(stack); i++)
		stack[i] = PC(i == 7 ? LATER : LEAF);
	CHECK_EQ(unwind_run(&walk), STACK_NO_INDEX);
	CHECK_EQ(walk.nr_frames, 8);
	later_has_come = true;
	CHECK_EQ(unwind_run(&walk), STACK_TOO_DEEP);
	CHECK_EQ(frames[8], PC(LATER) - 1);

	stack[510] = PC(ROOT);
	walk = walk_from(LEAF, 0);
	CHECK_EQ(unwind_run(&walk), STACK_WHOLE);
	CHECK_EQ(walk.nr_frames, 512);
}

TEST(unwind_stays_in_bounds_on_any_table_and_stack)
{
	for (int round = 0; round < 20000; round++) {
		struct unwind_walk walk =
			walk_from((int)(check_random() % ROOT), WORD(check_random() % 999));

		((uint8_t *)&table)[check_random() % sizeof(table)] =
			check_random() % 4 ? check_random() % 9 : 0xff;
		stack[check_random() % ARRAY_SIZE(stack)] = check_random() % 2 ?
								    PC(check_random() % ROOT) :
								    WORD(check_random() % 1030);
		CHECK(unwind_run(&walk) < NR_STACK_ENDS);
		CHECK(walk.nr_frames >= 1 && walk.nr_frames <= MAX_USER_FRAMES);
	}
}
