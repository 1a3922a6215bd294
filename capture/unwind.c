#include "capture/unwind.h"

#include <string.h>
#include <sys/auxv.h>

#include "bpf/walk/compiled.h"

struct step_source {
	const struct unwind_rows *rows;
	const struct stack_copy *stack;
	size_t word_size;
};

STEP_INLINE const void *step_rows_at(const struct step_source *source, __u32 pos)
{
	return pos < source->rows->size / ROWS_ALIGN ? source->rows->table + pos : NULL;
}

STEP_INLINE bool step_read(struct step_source *source, __u64 addr, __u64 *value)
{
	const struct stack_copy *stack = source->stack;
	size_t size = source->word_size;
	const uint8_t *at = NULL;

	if (addr & (size - 1))
		return false;
	if (stack->len >= size && addr - stack->addr <= stack->len - size)
		at = stack->data + (addr - stack->addr);
	for (size_t i = 0; !at && i < stack->nr_others; i++)
		if (addr - stack->others[i].addr <= COPY_PAGE_SIZE - size)
			at = stack->others[i].data + (addr - stack->others[i].addr);
	if (!at)
		return false;
	*value = 0;
	memcpy(value, at, size);
	return true;
}

struct unwind_rule unwind_find_rule(const struct unwind_rows *rows)
{
	struct step_source source = { .rows = rows };
	struct unwind_rule rule = { .kind = UNWIND_NO_TABLE };

	if (rows->table && !step_find_rule(&source, 0, rows->file_off & GRANULE_MASK, &rule))
		rule.kind = UNWIND_UNSUPPORTED;
	return rule;
}

/*
 * perf's copy starts at the stack pointer. An epilogue's rows still say that a register is saved
 * after it has been popped, when its slot is below the copy and it has its caller's value again.
 */
static void forget_popped(const struct unwind_walk *walk, struct unwind_rule *rule)
{
	__u64 sp = walk->cursor.regs[ARCH_REG_SP], cfa = 0;
	__u32 fp = RULE_FP_SAVED(rule), aux = RULE_AUX_SAVED(rule);

	if (walk->stack.addr != sp || rule->kind != UNWIND_CFA ||
	    !step_reg(&walk->cursor, rule->cfa_reg, &cfa))
		return;
	cfa += rule->cfa_off;
	if (fp == SAVED_AT_CFA && cfa + rule->fp_off < sp)
		fp = SAVED_SAME;
	if (aux == SAVED_AT_CFA && cfa + rule->aux_off < sp)
		aux = SAVED_SAME;
	rule->regs_saved = RULE_REGS_SAVED(fp, aux);
}

/* The rule for a frame pointer, with words of half the size. */
static struct unwind_rule frame_pointer_rule_32(void)
{
	struct unwind_rule rule = step_frame_pointer_rule();

	rule.kind = UNWIND_CFA;
	rule.cfa_off /= 2;
	rule.ra_off /= 2;
	rule.fp_off /= 2;
	return rule;
}

enum stack_end unwind_run(struct unwind_walk *walk)
{
	struct step_source source = { .stack = &walk->stack, .word_size = walk->is_32_bit ? 4 : 8 };

	/* The kernel saves whole registers, whose upper halves mean nothing to 32-bit code. */
	for (size_t i = 0; walk->is_32_bit && i < ARCH_NR_REGS; i++)
		walk->cursor.regs[i] &= UINT32_MAX;
	if (ARCH_SIGNS_RETURNS)
		walk->cursor.code_mask = code_mask_below(getauxval(AT_RANDOM));
	while (walk->nr_frames < MAX_USER_FRAMES) {
		struct unwind_rows rows = {};
		enum unwind_code code = walk->find(walk->ctx, walk->cursor.pc, &rows);

		if (code == UNWIND_CODE_GENERATED)
			return STACK_COPIED;
		if (code != UNWIND_CODE_FOUND)
			return code == UNWIND_CODE_LATER ? STACK_NO_INDEX : STACK_STUCK;

		struct unwind_rule rule = unwind_find_rule(&rows);

		if (walk->is_32_bit && rule.kind == UNWIND_NO_TABLE)
			rule = frame_pointer_rule_32();
		if (!walk->nr_frames)
			forget_popped(walk, &rule);
		walk->frames[walk->nr_frames++] = walk->cursor.pc;
		if (!(rows.is_in_no_file && walk->calls &&
		      step_compiled(&source, &walk->cursor, &walk->calls->compiled)) &&
		    !step(&source, &walk->cursor, &rule))
			return rule.kind == UNWIND_ROOT ? STACK_WHOLE : STACK_STUCK;
		if (walk->calls)
			runtime_place(walk->calls, &walk->cursor, (__u32)walk->nr_frames - 1);
	}
	return STACK_TOO_DEEP;
}
