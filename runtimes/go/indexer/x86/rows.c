#include "runtimes/go/indexer/rows.h"

#include "bpf/abi/arch.h"

#define NEVER UINT32_MAX
#define PUSH_RBP_AND_SET "\x55\x48\x89\xe5"
#define SAVE_RBP "\x48\x89"
#define SET_RBP "\x48\x8d"
#define ADD_BYTE_TO_RSP "\x48\x83\xc4"
#define MOV_RSI_TO_RSP "\x48\x89\xf4"
#define LOAD_RDI_FROM_STACK "\x48\x8b\x7c\x24" /* and a byte of offset */
#define LOAD_STACK_TOP "\x48\x8b\x77\x08"
#define G_SCHED_SP 56 /* where a goroutine's record keeps its stack pointer */

enum role {
	ROLE_PLAIN,
	ROLE_ROOT,
	ROLE_LEAVES_STACK, /* it goes to the thread's own stack, and never comes back */
	ROLE_CLONE,
	ROLE_CALLS_C,
	ROLE_INJECTED, /* a signal handler fakes a call to it */
	ROLE_SIGRETURN,
};

static const struct {
	const char *name;
	enum role role;
} roles[] = {
	{ "runtime.mcall", ROLE_LEAVES_STACK },
	{ "runtime.morestack", ROLE_LEAVES_STACK },
	{ "runtime.asmcgocall", ROLE_CALLS_C },
	{ "runtime.clone", ROLE_CLONE },
	{ "runtime.asyncPreempt", ROLE_INJECTED },
	{ "runtime.sigpanic0", ROLE_INJECTED },
	{ "runtime.sigtramp", ROLE_PLAIN }, /* marked as a top frame, but a signal frame is above */
	{ "runtime.sigreturn", ROLE_SIGRETURN },
	{ "runtime.sigreturn__sigaction", ROLE_SIGRETURN },
};

/* Offsets are from the function's entry, and say from where on something holds. */
struct shape {
	struct reader code;
	enum role role;
	bool writes_sp;
	uint32_t fp_saved;  /* the caller's rbp is just below the return address */
	uint32_t fp_set;    /* rbp points there */
	uint32_t sp_unsure; /* the table of stack offsets cannot be trusted */
	/*
	 * From a goroutine's call into C until it is back on its stack, and then until the return.
	 */
	uint32_t in_c, back_from_c, returned;
	uint8_t g_slot; /* meanwhile, where the goroutine is noted on the thread's stack */
};

static enum role role_of(const struct go_func *func)
{
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
		if (strcmp(func->name, roles[i].name) == 0)
			return roles[i].role;
	return func->flags & GO_FUNC_TOP_FRAME ? ROLE_ROOT : ROLE_PLAIN;
}

static bool has_at(struct reader code, uint64_t offset, const char *bytes)
{
	reader_seek(&code, offset);

	const uint8_t *found = reader_take(&code, strlen(bytes));

	return found && memcmp(found, bytes, strlen(bytes)) == 0;
}

/* The end of an instruction at @offset with the operands rbp and @disp(%rsp), or NEVER. */
static uint32_t rbp_insn_end(struct reader code, uint32_t offset, const char *opcode, uint32_t disp)
{
	if (!has_at(code, offset, opcode))
		return NEVER;
	reader_seek(&code, offset + strlen(opcode));

	uint16_t operands = reader_u16(&code);
	size_t disp_size = operands == 0x24ac ? 4 : operands == 0x246c;

	if ((!disp_size && operands != 0x242c) || reader_uint(&code, disp_size) != disp)
		return NEVER;
	return code.failed ? NEVER : (uint32_t)code.pos;
}

/* Go 1.21 and later push rbp. Earlier ones, and calls from C, make the frame and then store it. */
static void read_prologue(struct shape *shape, struct go_values offsets)
{
	while (go_values_next(&offsets) && offsets.value <= 0)
		;
	if (offsets.value <= 0)
		return;
	if (has_at(shape->code, offsets.start - 1, PUSH_RBP_AND_SET)) {
		shape->fp_saved = offsets.start;
		shape->fp_set = offsets.start - 1 + strlen(PUSH_RBP_AND_SET);
		return;
	}
	shape->fp_saved = rbp_insn_end(shape->code, offsets.start, SAVE_RBP, offsets.value - 8);
	shape->fp_set = rbp_insn_end(shape->code, shape->fp_saved, SET_RBP, offsets.value - 8);
}

/* The end of the first instruction that takes up another stack. If none is seen, doubt them all. */
static uint32_t find_switch(const struct shape *shape)
{
	const uint8_t *code = shape->code.data;

	for (uint32_t at = 0; at + 4 <= shape->code.len; at++) {
		if (shape->role == ROLE_CLONE && has_at(shape->code, at, MOV_RSI_TO_RSP))
			return at + strlen(MOV_RSI_TO_RSP);
		/* mov G_SCHED_SP(any), %rsp */
		if ((code[at] & 0xfe) == 0x48 && code[at + 1] == 0x8b &&
		    (code[at + 2] & 0xf8) == 0x60 && code[at + 3] == G_SCHED_SP)
			return at + 4;
	}
	return 1;
}

/* After the call, asmcgocall loads its goroutine, and from that the top of the stack. */
static void find_call_to_c(struct shape *shape)
{
	const size_t slot_at = strlen(LOAD_RDI_FROM_STACK);
	uint32_t at = 1, back;

	while (at < shape->code.len && !(has_at(shape->code, at, LOAD_RDI_FROM_STACK) &&
					 has_at(shape->code, at + slot_at + 1, LOAD_STACK_TOP)))
		at++;
	for (back = at; back < shape->code.len && !has_at(shape->code, back, MOV_RSI_TO_RSP);)
		back++;
	if (back >= shape->code.len)
		return;
	shape->g_slot = shape->code.data[at + slot_at];
	shape->in_c = at - 1;
	shape->back_from_c = shape->returned = back + strlen(MOV_RSI_TO_RSP);
	while (shape->returned < shape->code.len && !has_at(shape->code, shape->returned++, "\xc3"))
		;
}

static struct unwind_rule rule_at(const struct shape *shape, const struct go_values *range,
				  uint32_t at, uint32_t rbp_restored)
{
	bool framed = range->value > 0;
	bool around_c = at >= shape->in_c && at < shape->returned;
	bool leaves = shape->role == ROLE_LEAVES_STACK || shape->role == ROLE_CLONE;
	struct unwind_rule rule = {
		.kind = UNWIND_CFA, .cfa_reg = ARCH_REG_SP, .ra_saved = SAVED_AT_CFA, .ra_off = -8
	};

	if (shape->role == ROLE_ROOT || (leaves && at >= shape->sp_unsure))
		return (struct unwind_rule){ .kind = UNWIND_ROOT };
	if (range->value < 0 || range->value > INT32_MAX - 8 ||
	    (at >= shape->sp_unsure && !around_c))
		return (struct unwind_rule){ .kind = UNWIND_UNSUPPORTED };
	rule.cfa_off = range->value + 8;
	/* No frame above Go's is based on rbx, and to call it lost would leave the fast path. */
	if (framed && at >= shape->fp_saved) {
		rule.regs_saved = RULE_REGS_SAVED(SAVED_AT_CFA, SAVED_SAME);
		rule.fp_off = -16;
	}
	if (shape->role == ROLE_INJECTED) {
		rule.kind = UNWIND_INJECTED;
	} else if (around_c && at < shape->back_from_c) {
		/* A callback may have moved the stack, and left rbp pointing into the old copy. */
		rule.kind = UNWIND_GOROUTINE;
		rule.cfa_add = (int16_t)rule.cfa_off;
		rule.cfa_off = shape->g_slot - 8;
	} else if (shape->writes_sp && !leaves && !around_c && framed && at >= shape->fp_set &&
		   at < rbp_restored) {
		rule.kind = UNWIND_SWITCH;
		rule.cfa_reg = ARCH_REG_FP;
		rule.cfa_off = 16;
	}
	return rule;
}

static void add_range(struct row_table *table, uint32_t file_off, const struct shape *shape,
		      const struct go_values *range)
{
	/* An epilogue that does not pop rbp loads it, and then drops the frame. */
	uint32_t rbp_restored = has_at(shape->code, range->end - 4, ADD_BYTE_TO_RSP) &&
						range->value > 8 &&
						!has_at(shape->code, range->end, "\x5d") ?
					range->end - 4 :
					NEVER;
	const uint32_t changes[] = { shape->fp_saved, shape->fp_set, shape->sp_unsure,
				     rbp_restored,    shape->in_c,   shape->back_from_c,
				     shape->returned };

	for (uint32_t at = range->start, until; at < range->end; at = until) {
		struct unwind_rule rule = rule_at(shape, range, at, rbp_restored);

		until = range->end;
		for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
			if (changes[i] > at)
				until = MIN(until, changes[i]);
		row_table_add(table, LAYER_GO, file_off + at, until - at, &rule);
	}
}

static void add_func(const struct elf_file *elf, const struct go_pclntab *go,
		     const struct go_func *func, struct row_table *table)
{
	struct elf_code code = elf_file_code(elf, func->vaddr, func->max_size);
	struct go_values offsets = go_values_of(go, func, func->sp_offsets);
	struct shape shape = { .code = elf_file_bytes(elf, code.file_off, code.size),
			       .role = role_of(func),
			       .writes_sp = func->flags & GO_FUNC_WRITES_SP,
			       .fp_saved = NEVER,
			       .fp_set = NEVER,
			       .sp_unsure = NEVER,
			       .in_c = NEVER };

	if (code.size != func->max_size)
		return;
	if (shape.role == ROLE_SIGRETURN && code.file_off) {
		/* A return address is looked up less one. */
		row_table_add(table, LAYER_GO, code.file_off - 1, code.size + 1,
			      &(struct unwind_rule){ .kind = UNWIND_SIGNAL });
		return;
	}
	read_prologue(&shape, offsets);
	if (shape.role == ROLE_CALLS_C)
		find_call_to_c(&shape);
	if (shape.writes_sp &&
	    (shape.fp_set == NEVER || shape.role == ROLE_LEAVES_STACK || shape.role == ROLE_CLONE))
		shape.sp_unsure = find_switch(&shape);
	while (go_values_next(&offsets))
		add_range(table, code.file_off, &shape, &offsets);
}

void go_rows_add(const struct elf_file *elf, const struct go_pclntab *go, struct row_table *table)
{
	struct go_func func;

	for (uint32_t nth = 0; nth < go->nr_funcs; nth++)
		if (go_pclntab_func(go, nth, &func))
			add_func(elf, go, &func, table);
}
