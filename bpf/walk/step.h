/*
 * The stepper: finding an address's rule, and following it to the caller's frame. BPF and user
 * space compile this same code, and each defines the two accessors that are declared here.
 */
#pragma once

#include <stdbool.h>

#include "bpf/abi/shared.h"

#define STEP_INLINE static inline __attribute__((always_inline))
#define GOROUTINE_STACK_TOP 8 /* the offset of stack.hi in Go's runtime.g */

struct step_source;

/* The ROWS_ALIGN bytes at @pos, or NULL. */
STEP_INLINE const void *step_rows_at(const struct step_source *source, __u32 pos);
/* Reads the aligned word at @addr in the thread's stack. */
STEP_INLINE bool step_read(struct step_source *source, __u64 addr, __u64 *value);

STEP_INLINE bool step_row_at(const struct step_source *source, __u32 rows_pos, __u32 nth,
			     __u32 *row)
{
	const __u32 *rows = step_rows_at(source, rows_pos + nth / 4);

	if (!rows)
		return false;
	*row = rows[nth % 4];
	return true;
}

/* The rule for @offset in the granule whose table is at @pos. False if the table is damaged. */
STEP_INLINE bool step_find_rule(const struct step_source *source, __u32 pos, __u32 offset,
				struct unwind_rule *rule)
{
	const struct rows_header *header = step_rows_at(source, pos);

	if (!header)
		return false;

	__u32 nr_rules = header->nr_rules, rows_pos = pos + 1 + nr_rules;
	__u32 first = 0, left = header->nr_rows, row = 0;

	/* The counter is 64 bits wide, or older verifiers lose track of it when it is spilled. */
	for (__u64 i = 0; i < GRANULE_SHIFT && left > 1; i++) {
		__u32 half = left / 2;

		if (!step_row_at(source, rows_pos, first + half, &row))
			return false;
		/* Without a branch, which the verifier would have to follow both ways. */
		first += half & (__u32)((__s32)(ROW_OFFSET(row) - offset - 1) >> 31);
		left -= half;
	}
	if (!step_row_at(source, rows_pos, first, &row) || ROW_RULE(row) >= nr_rules)
		return false;

	const struct unwind_rule *found = step_rows_at(source, pos + 1 + ROW_RULE(row));

	if (!found)
		return false;
	*rule = *found;
	return true;
}

STEP_INLINE bool step_reg(const struct cursor *c, __u32 reg, __u64 *value)
{
	*value = c->regs[reg & (ARCH_NR_REGS - 1)];
	return reg < ARCH_NR_REGS && ((c->known >> reg) & 1);
}

/* The caller's value of @reg. */
STEP_INLINE bool step_restore(struct step_source *source, const struct cursor *c, __u64 cfa,
			      __u32 reg, __u32 saved, __s64 off, __u64 *value)
{
	__u64 base = cfa;

	if (saved == SAVED_SAME || saved == SAVED_IN_REG)
		return step_reg(c, saved == SAVED_SAME ? reg : (__u32)off, value);
	if (saved == SAVED_AT_SP)
		base = c->regs[ARCH_REG_SP];
	else if (saved != SAVED_AT_CFA &&
		 (saved != SAVED_AT_FP || !step_reg(c, ARCH_REG_FP, &base)))
		return false;
	return step_read(source, base + off, value);
}

STEP_INLINE bool step_signal(struct step_source *source, struct cursor *c)
{
	__u64 context = c->regs[ARCH_REG_SP];

	if (ARCH_RECORD_FLOATS && c->guessed)
		return false;
	for (__u32 reg = 0; reg < ARCH_NR_REGS; reg++)
		if (!step_read(source, context + arch_ucontext_offset(reg), &c->regs[reg]))
			return false;
	c->known = ARCH_ALL_REGS;
	c->guessed = false;
	return step_read(source, context + ARCH_UCONTEXT_PC, &c->pc);
}

/* The return address that a return probe took from the frame at @cfa, or 0. */
STEP_INLINE __u64 step_unhijack(const struct cursor *c, __u64 cfa)
{
	for (int i = 0; i < MAX_HIJACKED; i++)
		if (c->hijacked[i].slot == cfa - ARCH_CALL_PUSHES)
			return c->hijacked[i].ra;
	return 0;
}

STEP_INLINE __u64 step_unsigned(const struct cursor *c, __u64 ra)
{
	return ARCH_SIGNS_RETURNS ? ra & c->code_mask : ra;
}

/* Where a frame really returns to, given the value that it holds; or 0. */
STEP_INLINE __u64 step_return_address(const struct cursor *c, __u64 cfa, __u64 held)
{
	__u64 ra = step_unsigned(c, held);

	return ra == c->trampoline ? step_unhijack(c, cfa) : ra;
}

/*
 * The rule's register plus its offset. Where frame records float, a step by one leaves only a lower
 * bound for the stack pointer. A frame that has a record of its own is then found from that.
 */
STEP_INLINE bool step_base(const struct cursor *c, const struct unwind_rule *rule, __u64 *base)
{
	if (ARCH_RECORD_FLOATS && c->guessed && rule->cfa_reg == ARCH_REG_SP) {
		if (rule->kind != UNWIND_CFA || rule->ra_saved != SAVED_AT_CFA ||
		    RULE_FP_SAVED(rule) != SAVED_AT_CFA || rule->ra_off != rule->fp_off + 8 ||
		    !step_reg(c, ARCH_REG_FP, base))
			return false;
		*base -= rule->fp_off;
		return *base - rule->cfa_off - c->regs[ARCH_REG_SP] <= MAX_FRAME_SIZE;
	}
	if (!step_reg(c, rule->cfa_reg, base))
		return false;
	*base += rule->cfa_off;
	return true;
}

/*
 * What stays known across a step by a table. OpenSSL keeps its CFA in rax over calls to helpers
 * that spare it. A rule that counts from rax at a call vouches for that; no other rule reads it.
 */
STEP_INLINE __u32 step_kept(const struct cursor *c)
{
	return 1u << ARCH_REG_SP | (c->known & 1u << ARCH_REG_SCRATCH);
}

STEP_INLINE struct unwind_rule step_frame_pointer_rule(void)
{
	return (struct unwind_rule){ .kind = UNWIND_NO_TABLE,
				     .cfa_reg = ARCH_REG_FP,
				     .cfa_off = 16,
				     .ra_saved = SAVED_AT_CFA,
				     .ra_off = -8,
				     .fp_off = -16,
				     .regs_saved = RULE_REGS_SAVED(SAVED_AT_CFA, SAVED_LOST) };
}

/*
 * A goroutine's stack can move while it is in C, so Go keeps its place as a depth below the top.
 * @addr holds that depth and a pointer to the goroutine. Turns it into that place.
 */
STEP_INLINE bool step_goroutine(struct step_source *source, __u64 *addr)
{
	__u64 depth = 0, word = 0;

	if (!step_read(source, *addr + ARCH_GO_DEPTH_AT, &depth) ||
	    !step_read(source, *addr + ARCH_GO_G_AT, &word) ||
	    !step_read(source, word + GOROUTINE_STACK_TOP, &word))
		return false;
	*addr = word - depth;
	return true;
}

/*
 * Moves @c to the caller's frame. False at a root, and where the rule leads nowhere; @c is then of
 * no further use. May overwrite @rule.
 */
STEP_INLINE bool step(struct step_source *source, struct cursor *c, struct unwind_rule *rule)
{
	__u64 sp = c->regs[ARCH_REG_SP], cfa = 0, ra = 0, fp = 0, aux = 0;
	__u32 kind = rule->kind;
	/* In a file's unread code, a leaf function may have made no frame record. */
	bool may_be_leaf = (c->known & ARCH_LINK_BIT) && kind == UNWIND_NO_TABLE &&
			   rule->ra_saved == SAVED_IN_REG;

	if (kind >= UNWIND_ROOT)
		return false;
	if (kind == UNWIND_SIGNAL)
		return step_signal(source, c);
	if (kind == UNWIND_NO_TABLE)
		*rule = step_frame_pointer_rule();

	if (!step_base(c, rule, &cfa))
		return false;
	if (kind == UNWIND_CFA_DEREF || kind == UNWIND_GOROUTINE) {
		if (kind == UNWIND_GOROUTINE ? !step_goroutine(source, &cfa) :
					       !step_read(source, cfa, &cfa))
			return false;
		cfa += rule->cfa_add;
	}
	/* Callers lie at higher addresses. Only a frame with no return address in it is empty. */
	if (kind == UNWIND_CFA && (cfa < sp || (cfa == sp && rule->ra_saved != SAVED_IN_REG)))
		return false;
	if (kind == UNWIND_NO_TABLE && cfa - 16 - sp > MAX_FRAME_SIZE)
		return false;

	if (!step_restore(source, c, cfa, ARCH_REG_RA, rule->ra_saved, rule->ra_off, &ra))
		return false;
	if (may_be_leaf && step_unsigned(c, ra ^ c->regs[ARCH_REG_RA % ARCH_NR_REGS]))
		return false;
	ra = step_return_address(c, cfa, ra);
	if (!ra)
		return false;

	__u32 known = kind == UNWIND_NO_TABLE ? 1u << ARCH_REG_SP : step_kept(c);

	if (step_restore(source, c, cfa, ARCH_REG_FP, RULE_FP_SAVED(rule), rule->fp_off, &fp))
		known |= 1u << ARCH_REG_FP;
	if (step_restore(source, c, cfa, ARCH_REG_AUX, RULE_AUX_SAVED(rule), rule->aux_off, &aux))
		known |= 1u << ARCH_REG_AUX;
	/* Whoever fakes a call first pushes the link register. */
	if (ARCH_LINK_BIT != 0 && kind == UNWIND_INJECTED &&
	    step_read(source, cfa - 16, &c->regs[ARCH_REG_RA % ARCH_NR_REGS]))
		known |= ARCH_LINK_BIT;
	/* A call that never returns may be its function's last instruction. */
	c->pc = ra - (kind != UNWIND_INJECTED);
	c->regs[ARCH_REG_SP] = cfa;
	c->regs[ARCH_REG_FP] = fp;
	c->regs[ARCH_REG_AUX] = aux;
	c->known = known;
	c->guessed = kind == UNWIND_NO_TABLE;
	return true;
}

/* Whether the rule is of the sort that compilers give nearly every function. */
STEP_INLINE bool step_is_plain(const struct unwind_rule *rule)
{
	return rule->kind == UNWIND_CFA && rule->ra_saved == SAVED_AT_CFA &&
	       !(rule->regs_saved & ~RULE_REGS_SAVED(SAVED_AT_CFA, SAVED_AT_CFA));
}

/* Follows a saved register for step_plain(). Returns its bit if it is known after that. */
STEP_INLINE __u32 step_plain_reg(struct step_source *source, struct cursor *c, __u32 reg,
				 __u32 saved, __u64 addr)
{
	if (saved == SAVED_SAME)
		return c->known & (1u << reg);
	return step_read(source, addr, &c->regs[reg]) ? 1u << reg : 0;
}

/* What step() does for a plain rule, in a third of the instructions. */
STEP_INLINE bool step_plain(struct step_source *source, struct cursor *c,
			    const struct unwind_rule *rule)
{
	__u64 cfa = 0, ra = 0;

	if (!step_base(c, rule, &cfa))
		return false;
	if (cfa <= c->regs[ARCH_REG_SP] || !step_read(source, cfa + rule->ra_off, &ra))
		return false;
	ra = step_return_address(c, cfa, ra);
	c->known =
		step_kept(c) |
		step_plain_reg(source, c, ARCH_REG_FP, RULE_FP_SAVED(rule), cfa + rule->fp_off) |
		step_plain_reg(source, c, ARCH_REG_AUX, RULE_AUX_SAVED(rule), cfa + rule->aux_off);
	c->pc = ra - 1;
	c->regs[ARCH_REG_SP] = cfa;
	c->guessed = false;
	return ra;
}
