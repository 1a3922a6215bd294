/*
 * A Go frame has its return address at the bottom, and the caller's x29 just below. Where
 * the table of stack offsets says 0, both are still in their registers.
 */
#include "runtimes/go/indexer/rows.h"

#include "bpf/abi/arch.h"
#include "indexer/rows/arm64/a64.h"

#define SAVE_X29 0xf81f83fd /* stur x29, [sp, #-8] */
#define INJECTED_FRAME 16   /* what a signal handler pushes before it fakes a call */

enum role {
	ROLE_PLAIN,
	ROLE_ROOT,
	ROLE_LEAVES_STACK,  /* it goes to the thread's own stack, and never comes back */
	ROLE_BORROWS_STACK, /* it goes there and comes back, and x29 holds its place */
	ROLE_CLONE,
	ROLE_CALLS_C,
	ROLE_INJECTED,
};

static const struct {
	const char *name;
	enum role role;
} roles[] = {
	{ "runtime.mcall", ROLE_LEAVES_STACK },
	{ "runtime.morestack", ROLE_LEAVES_STACK },
	{ "runtime.systemstack", ROLE_BORROWS_STACK },
	{ "runtime.nanotime1", ROLE_BORROWS_STACK },
	{ "runtime.walltime", ROLE_BORROWS_STACK },
	{ "runtime.asmcgocall", ROLE_CALLS_C },
	{ "runtime.clone", ROLE_CLONE },
	{ "runtime.asyncPreempt", ROLE_INJECTED },
	{ "runtime.sigpanic", ROLE_INJECTED },
	{ "runtime.sigtramp", ROLE_PLAIN }, /* marked as a top frame, but a signal frame is above */
};

/* What the instructions ahead of an address have done, in the order that they are laid out. */
struct progress {
	unsigned int switches, indirect_calls;
	bool called, forked, returned, loaded_x29;
	bool in_c; /* from an indirect call to the next switch */
};

static enum role role_of(const struct go_func *func)
{
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
		if (strcmp(func->name, roles[i].name) == 0)
			return roles[i].role;
	return func->flags & GO_FUNC_TOP_FRAME ? ROLE_ROOT : ROLE_PLAIN;
}

static void advance(struct progress *done, uint32_t insn)
{
	/* mov sp, REGISTER */
	if ((insn & 0xfffffc1f) == 0x9100001f) {
		done->switches++;
		done->in_c = false;
	}
	done->called |= a64_is_call(insn);
	done->forked |= insn == A64_SVC;
	done->returned |= insn == A64_RET;
	/* Before Go 1.21, systemstack gave up its frame pointer. */
	done->loaded_x29 |= done->switches && (insn & 0xffc0001f) == 0xf940001d;
}

/* The size of the frame at whose bottom the prologue stores the link register, or 0 for none. */
static int32_t find_frame(struct reader code, struct go_values range)
{
	while (go_values_next(&range) && range.value <= 0)
		;
	for (uint32_t back = A64_SIZE; range.value > 0 && back <= 2 * A64_SIZE; back += A64_SIZE) {
		uint32_t insn = a64_at(code, (uint64_t)range.start - back);

		/* str x30 or stp x29, x30 */
		if ((insn & 0xffe0001f) == 0xf800001e || (insn & 0xffc07c1f) == 0xa900781d)
			return range.value;
	}
	return 0;
}

/* Assembly may push more than its @frame, which then makes a larger @size. */
static struct unwind_rule plain_rule(int32_t size, int32_t frame, uint32_t insn)
{
	bool ra_saved = frame && size, fp_saved = ra_saved && insn != SAVE_X29;
	/* The offsets of a frame over 32 KiB do not fit, so they count from the stack pointer. */
	bool near = frame < INT16_MAX - 2 * INJECTED_FRAME;
	enum unwind_saved how = near ? SAVED_AT_CFA : SAVED_AT_SP;
	int16_t ra_off = (int16_t)(near ? -frame : 0);

	if (size < 0 || size > INT32_MAX - INJECTED_FRAME ||
	    (ra_saved && (near ? size < frame : size != frame)))
		return (struct unwind_rule){ .kind = UNWIND_UNSUPPORTED };
	return (struct unwind_rule){
		.kind = UNWIND_CFA,
		.cfa_reg = ARCH_REG_SP,
		.cfa_off = size,
		.ra_saved = ra_saved ? how : SAVED_IN_REG,
		.ra_off = (int16_t)(ra_saved ? ra_off : ARCH_REG_RA),
		.regs_saved = RULE_REGS_SAVED(fp_saved ? how : SAVED_SAME, SAVED_SAME),
		.fp_off = (int16_t)(fp_saved ? ra_off - 8 : 0),
	};
}

static struct unwind_rule injected_rule(struct unwind_rule rule)
{
	rule.kind = UNWIND_INJECTED;
	rule.cfa_off += INJECTED_FRAME;
	if (rule.ra_saved == SAVED_AT_CFA)
		rule.ra_off -= INJECTED_FRAME;
	if (RULE_FP_SAVED(&rule) == SAVED_AT_CFA)
		rule.fp_off -= INJECTED_FRAME;
	return rule;
}

/* For a function that the table of stack offsets does not describe. */
static struct unwind_rule switching_rule(enum role role, const struct progress *done,
					 struct unwind_rule rule)
{
	static const struct unwind_rule unsupported = { .kind = UNWIND_UNSUPPORTED };

	if ((role == ROLE_LEAVES_STACK && done->switches) || (role == ROLE_CLONE && done->returned))
		return (struct unwind_rule){ .kind = UNWIND_ROOT };
	if ((role == ROLE_CLONE && done->forked) || (done->called && rule.ra_saved == SAVED_IN_REG))
		return unsupported;
	if (!done->switches || (role == ROLE_BORROWS_STACK && done->switches % 2 == 0))
		return rule;
	if (role == ROLE_BORROWS_STACK && !done->loaded_x29) {
		rule.kind = UNWIND_SWITCH;
		rule.cfa_reg = ARCH_REG_FP;
		rule.cfa_off += 8;
		return rule;
	}
	if (role != ROLE_CALLS_C || !done->in_c)
		return unsupported;
	/* Its second call is for a thread that is on its own stack already. */
	rule.kind = done->indirect_calls == 1 ? UNWIND_GOROUTINE : UNWIND_CFA_DEREF;
	rule.cfa_add = (int16_t)rule.cfa_off;
	rule.cfa_off = done->indirect_calls == 1 ? 0 : 8;
	return rule;
}

static void add_func(const struct elf_file *elf, const struct go_pclntab *go,
		     const struct go_func *func, struct row_table *table)
{
	struct elf_code code = elf_file_code(elf, func->vaddr, func->max_size);
	struct reader bytes = elf_file_bytes(elf, code.file_off, code.size);
	struct go_values range = go_values_of(go, func, func->sp_offsets);
	enum role role = role_of(func);
	bool switches = (func->flags & GO_FUNC_WRITES_SP) || role == ROLE_CLONE;
	int32_t frame = find_frame(bytes, range);
	struct progress done = { 0 };

	while (code.size == func->max_size && go_values_next(&range)) {
		for (uint32_t at = range.start, size; at < range.end; at += size) {
			uint32_t insn = a64_at(bytes, at);
			struct unwind_rule rule = plain_rule(range.value, frame, insn);

			if (a64_flow(insn) == A64_CALL_INDIRECT) {
				done.indirect_calls++;
				done.in_c = true;
			}
			if (role == ROLE_ROOT)
				rule = (struct unwind_rule){ .kind = UNWIND_ROOT };
			else if (rule.kind == UNWIND_CFA && role == ROLE_INJECTED)
				rule = injected_rule(rule);
			else if (rule.kind == UNWIND_CFA && switches)
				rule = switching_rule(role, &done, rule);
			size = switches || insn == SAVE_X29 ? A64_SIZE : range.end - at;
			row_table_add(table, LAYER_GO, code.file_off + at, size, &rule);
			advance(&done, insn);
		}
	}
}

void go_rows_add(const struct elf_file *elf, const struct go_pclntab *go, struct row_table *table)
{
	struct go_func func;

	for (uint32_t nth = 0; nth < go->nr_funcs; nth++)
		if (go_pclntab_func(go, nth, &func))
			add_func(elf, go, &func, table);
}
