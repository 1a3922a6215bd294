#include "indexer/rows/arm64/frame.h"

#include "bpf/abi/arch.h"

/* GCC moves the stack pointer by this register when the amount is too large for a constant. */
#define SIZE_REG 12
#define SUB_X12_FROM_SP 0xcb2c63ff
#define ADD_X12_TO_SP 0x8b2c63ff

static int16_t moved(int16_t depth, int64_t by)
{
	return depth == FRAME_LOST || depth - by < 0 || depth - by > INT16_MAX ?
		       FRAME_LOST :
		       (int16_t)(depth - by);
}

static int16_t *place_of(struct frame *frame, uint32_t reg)
{
	return reg == ARCH_REG_FP ? &frame->saved_fp : reg == ARCH_REG_RA ? &frame->saved_ra : NULL;
}

static void overwrite(struct frame *frame, uint32_t reg)
{
	int16_t *place = place_of(frame, reg);

	if (place && !*place)
		*place = FRAME_LOST;
	if (reg == ARCH_REG_FP)
		frame->record = 0;
	if (reg == SIZE_REG)
		frame->x12 = 0;
}

/* How deep a base register points. */
static int16_t depth_of(const struct frame *frame, uint32_t reg)
{
	if (reg == ARCH_REG_SP)
		return frame->sp;
	return reg == ARCH_REG_FP && frame->record ? frame->record : FRAME_LOST;
}

static void transfer(struct frame *frame, uint32_t reg, bool load, int16_t slot)
{
	int16_t *place = place_of(frame, reg);

	if (load)
		overwrite(frame, reg);
	if (place && slot > 0 && *place == (load ? slot : 0))
		*place = load ? 0 : slot;
}

struct access {
	int64_t offset;
	bool load, pair;
	bool general, whole; /* of general registers; of all their 64 bits */
	bool moves_base, after;
};

static struct access read_access(uint32_t insn)
{
	struct access access = { .general = !a64_bits(insn, 26, 1) };
	uint32_t size = insn >> 30;

	if ((insn & 0x38000000) == 0x28000000) {
		access.pair = true;
		access.load = a64_bits(insn, 22, 1);
		access.whole = size == 2;
		access.offset = a64_signed(insn, 15, 7) * (4 << (access.general ? size / 2 : size));
		access.moves_base = a64_bits(insn, 23, 1);
		access.after = a64_bits(insn, 23, 2) == 1;
	} else if ((insn & 0x3b000000) == 0x39000000) {
		access.load = a64_bits(insn, 22, 2);
		access.whole = size == 3;
		access.offset = (int64_t)a64_bits(insn, 10, 12) << size;
	} else if ((insn & 0x3b200000) == 0x38000000) {
		access.load = a64_bits(insn, 22, 2);
		access.whole = size == 3;
		access.offset = a64_signed(insn, 12, 9);
		access.moves_base = a64_bits(insn, 10, 1);
		access.after = a64_bits(insn, 10, 2) == 1;
	} else {
		access.load = true; /* at worst */
	}
	return access;
}

static void apply_access(struct frame *frame, uint32_t insn)
{
	struct access access = read_access(insn);
	int16_t base = depth_of(frame, a64_rn(insn));
	int16_t slot = access.whole ? moved(base, access.after ? 0 : access.offset) : FRAME_LOST;

	if (access.general)
		transfer(frame, a64_rd(insn), access.load, slot);
	if (access.general && access.pair)
		transfer(frame, a64_bits(insn, 10, 5), access.load, moved(slot, 8));
	if (access.moves_base && a64_rn(insn) == ARCH_REG_SP)
		frame->sp = moved(base, access.offset);
	else if (access.moves_base)
		overwrite(frame, a64_rn(insn));
}

/* add or sub of a constant, which is also how the stack pointer is copied. */
static void apply_sum(struct frame *frame, uint32_t insn)
{
	int64_t amount = (int64_t)a64_bits(insn, 10, 12) << (12 * a64_bits(insn, 22, 1));
	int16_t depth = moved(depth_of(frame, a64_rn(insn)), insn >> 30 & 1 ? -amount : amount);

	overwrite(frame, a64_rd(insn));
	if (a64_rd(insn) == ARCH_REG_SP)
		frame->sp = depth;
	else if (a64_rd(insn) == ARCH_REG_FP)
		frame->record = MAX(depth, 0);
}

/* Elsewhere, register 31 is the zero register. */
static bool can_write_sp(uint32_t insn)
{
	bool extended_sum = (insn & 0x3fe00000) == 0x0b200000;
	bool logical = (insn & 0x1f800000) == 0x12000000 && a64_bits(insn, 29, 2) != 3;
	bool vector_lengths = (insn & 0xffa0f800) == 0x04205000; /* SVE's addvl and addpl */

	return extended_sum || logical || vector_lengths;
}

/*
 * Their 29 and 30 are other registers. A few can write a general one, but not one in use by a
 * frame.
 */
static bool is_for_vectors(uint32_t insn)
{
	return a64_bits(insn, 25, 3) == 7 || a64_bits(insn, 25, 4) == 2;
}

static bool loads_size(uint32_t insn)
{
	uint32_t value = a64_bits(insn, 5, 16);

	return (insn & 0xffe0001f) == (0xd2800000 | SIZE_REG) && value >= 4096 && value % 16 == 0;
}

static void apply_size(struct frame *frame, uint32_t insn)
{
	frame->sp = moved(frame->sp, insn == ADD_X12_TO_SP ? frame->x12 : -frame->x12);
	frame->x12 = 0;
}

void frame_apply(struct frame *frame, uint32_t insn)
{
	if (a64_is_call(insn))
		overwrite(frame, ARCH_REG_RA);
	if (a64_flow(insn) != A64_NEXT)
		frame->x12 = 0;
	else if (loads_size(insn))
		frame->x12 = (uint16_t)a64_bits(insn, 5, 16);
	else if (frame->x12 && (insn == SUB_X12_FROM_SP || insn == ADD_X12_TO_SP))
		apply_size(frame, insn);
	else if ((insn & 0x0a000000) == 0x08000000)
		apply_access(frame, insn);
	else if ((insn & 0xbf800000) == 0x91000000)
		apply_sum(frame, insn);
	else if (a64_rd(insn) == ARCH_REG_SP && can_write_sp(insn))
		frame->sp = FRAME_LOST;
	else if (!is_for_vectors(insn))
		overwrite(frame, a64_rd(insn));
}

struct unwind_rule frame_rule(const struct frame *frame)
{
	bool by_sp = frame->sp != FRAME_LOST;
	enum unwind_saved fp = frame->saved_fp == FRAME_LOST ? SAVED_LOST :
			       frame->saved_fp		     ? SAVED_AT_CFA :
							       SAVED_SAME;

	if (frame->saved_ra == FRAME_LOST || (!by_sp && !frame->record))
		return (struct unwind_rule){ .kind = UNWIND_UNSUPPORTED };
	return (struct unwind_rule){
		.kind = UNWIND_CFA,
		.cfa_reg = by_sp ? ARCH_REG_SP : ARCH_REG_FP,
		.cfa_off = by_sp ? frame->sp : frame->record,
		.ra_saved = frame->saved_ra ? SAVED_AT_CFA : SAVED_IN_REG,
		.ra_off = (int16_t)(frame->saved_ra ? -frame->saved_ra : ARCH_REG_RA),
		.regs_saved = RULE_REGS_SAVED(fp, SAVED_LOST),
		.fp_off = (int16_t)-MAX(frame->saved_fp, 0),
	};
}
