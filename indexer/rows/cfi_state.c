#include "indexer/rows/cfi_state.h"

#include <dwarf.h>

#include "bpf/abi/arch.h"

#define PLT_ENTRY_SIZE 16
#define CFA_NEGATE_RA_STATE_WITH_PC 0x2c

static const struct cfi_saved lost = { .how = SAVED_LOST };

void cfi_state_init(struct cfi_state *state, const struct cfi_common *common)
{
	state->common = common;
	state->row = common->initial;
	state->nr_remembered = 0;
}

static int word_size(const struct cfi_state *state)
{
	return state->common->is_i386 ? 4 : 8;
}

/* The number by which rules know the register that the file numbers @reg. */
static uint64_t own_number(const struct cfi_state *state, uint64_t reg)
{
	static const uint8_t of_i386[] = { 0, 2, 1, 3, 7, 6, 4, 5, 16 }; /* eax to edi, and eip */

	if (!state->common->is_i386)
		return reg;
	return reg < ARRAY_SIZE(of_i386) ? of_i386[reg] : UINT64_MAX;
}

static enum cfi_column column_of(const struct cfi_state *state, uint64_t reg)
{
	if (reg == state->common->ra_register)
		return CFI_RA;
	switch (own_number(state, reg)) {
	case ARCH_REG_FP:
		return CFI_FP;
	case ARCH_REG_AUX:
		return CFI_AUX;
	case ARCH_REG_SP:
		return CFI_SP;
	default:
		return CFI_OTHER;
	}
}

static struct cfi_saved saved_at(enum unwind_saved how, int64_t offset)
{
	if (offset != (int16_t)offset)
		return lost;
	return (struct cfi_saved){ .how = how, .offset = (int16_t)offset };
}

/* Wraps rather than overflows; the result is range-checked where it is used. */
static int64_t factored(const struct cfi_state *state, uint64_t value)
{
	return (int64_t)(value * (uint64_t)state->common->data_align);
}

static bool take_op(struct reader *expr, uint8_t op)
{
	if (!reader_left(expr) || expr->data[expr->pos] != op)
		return false;
	expr->pos++;
	return true;
}

static bool take_breg(const struct cfi_state *state, struct reader *expr, uint64_t *reg,
		      int64_t *offset)
{
	*reg = own_number(state, (uint64_t)reader_u8(expr) - DW_OP_breg0);
	*offset = reader_sleb(expr);
	return !expr->failed && *reg <= ARCH_REG_RA;
}

static bool at_end(const struct reader *expr)
{
	return !expr->failed && !reader_left(expr);
}

/* What follows the stack pointer in the linker's "sp + n + (((pc & 15) >= limit) << 3)". */
static bool take_plt_term(const struct cfi_state *state, struct reader *expr, int64_t *limit)
{
	uint64_t reg;
	int64_t offset;

	if (!take_breg(state, expr, &reg, &offset) || reg != ARCH_REG_RA || offset ||
	    !take_op(expr, DW_OP_lit15) || !take_op(expr, DW_OP_and))
		return false;
	*limit = reader_u8(expr) - DW_OP_lit0;
	return *limit >= 0 && *limit < PLT_ENTRY_SIZE && take_op(expr, DW_OP_ge) &&
	       take_op(expr, state->common->is_i386 ? DW_OP_lit2 : DW_OP_lit3) &&
	       take_op(expr, DW_OP_shl) && take_op(expr, DW_OP_plus);
}

static enum cfa_form read_cfa_expression(struct cfi_state *state, struct reader expr)
{
	struct cfi_row *row = &state->row;

	row->expr.add = 0;
	if (!take_breg(state, &expr, &row->expr.reg, &row->expr.offset))
		return CFA_UNKNOWN;
	if (at_end(&expr)) {
		row->cfa = row->expr;
		return CFA_REGISTER;
	}
	if (!take_op(&expr, DW_OP_deref))
		return take_plt_term(state, &expr, &row->expr.add) && at_end(&expr) ? CFA_PLT :
										      CFA_UNKNOWN;
	if (take_op(&expr, DW_OP_plus_uconst))
		row->expr.add = (int64_t)reader_uleb(&expr);
	return at_end(&expr) ? CFA_DEREF : CFA_UNKNOWN;
}

static struct cfi_saved read_saved_expression(const struct cfi_state *state, struct reader expr)
{
	uint64_t reg;
	int64_t offset;

	if (!take_breg(state, &expr, &reg, &offset) || !at_end(&expr))
		return lost;
	if (reg == ARCH_REG_FP)
		return saved_at(SAVED_AT_FP, offset);
	return reg == ARCH_REG_SP ? saved_at(SAVED_AT_SP, offset) : lost;
}

static struct reader take_block(struct reader *program)
{
	return reader_sub(program, reader_uleb(program));
}

/* Reads the rest of an instruction whose first operand was the register of @column. */
static struct cfi_saved read_saved(const struct cfi_state *state, uint8_t op,
				   enum cfi_column column, struct reader *program)
{
	uint64_t operand;

	switch (op) {
	case DW_CFA_offset_extended:
		return saved_at(SAVED_AT_CFA, factored(state, reader_uleb(program)));
	case DW_CFA_offset_extended_sf:
		return saved_at(SAVED_AT_CFA, factored(state, (uint64_t)reader_sleb(program)));
	case DW_CFA_GNU_negative_offset_extended:
		return saved_at(SAVED_AT_CFA, factored(state, -reader_uleb(program)));
	case DW_CFA_restore_extended:
		return state->common->initial.saved[column];
	case DW_CFA_undefined:
		return (struct cfi_saved){ .how = SAVED_LOST, .undefined = true };
	case DW_CFA_same_value:
		return (struct cfi_saved){ .how = SAVED_SAME };
	case DW_CFA_register:
		operand = own_number(state, reader_uleb(program));
		return operand < ARCH_NR_REGS ? saved_at(SAVED_IN_REG, (int64_t)operand) : lost;
	case DW_CFA_expression:
		return read_saved_expression(state, take_block(program));
	case DW_CFA_val_expression:
		take_block(program);
		return lost;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		/* Saying that the stack pointer is the CFA only repeats the default. */
		operand = reader_uleb(program);
		return column == CFI_SP && !operand ? (struct cfi_saved){ 0 } : lost;
	default:
		program->failed = true;
		return lost;
	}
}

static void set_saved(struct cfi_state *state, uint8_t op, uint64_t reg, struct reader *program)
{
	enum cfi_column column = column_of(state, reg);

	state->row.saved[column] = read_saved(state, op, column, program);
}

static void run_extended(struct cfi_state *state, uint8_t op, struct reader *program)
{
	struct cfi_row *row = &state->row;

	if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register) {
		row->cfa_form = CFA_REGISTER;
		row->cfa.reg = own_number(state, reader_uleb(program));
	}
	switch (op) {
	case DW_CFA_nop:
	case DW_CFA_def_cfa_register:
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_offset:
		row->cfa.offset = (int64_t)reader_uleb(program);
		break;
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_offset_sf:
		row->cfa.offset = factored(state, (uint64_t)reader_sleb(program));
		break;
	case DW_CFA_def_cfa_expression:
		row->cfa_form = read_cfa_expression(state, take_block(program));
		break;
	case DW_CFA_remember_state:
		program->failed |= state->nr_remembered == CFI_MAX_REMEMBERED;
		if (!program->failed)
			state->remembered[state->nr_remembered++] = *row;
		break;
	case DW_CFA_restore_state:
		program->failed |= !state->nr_remembered;
		if (!program->failed)
			*row = state->remembered[--state->nr_remembered];
		break;
	case DW_CFA_GNU_args_size:
		reader_uleb(program);
		break;
	case DW_CFA_AARCH64_negate_ra_state:
	case CFA_NEGATE_RA_STATE_WITH_PC:
		/* The stepper clears the signature of every return address, signed or not. */
		program->failed |= !ARCH_SIGNS_RETURNS;
		break;
	default:
		set_saved(state, op, reader_uleb(program), program);
	}
}

uint64_t cfi_state_run(struct cfi_state *state, struct reader *program)
{
	uint64_t code_align = state->common->code_align;

	while (reader_left(program)) {
		uint8_t op = reader_u8(program), primary = op & 0xc0, operand = op & 0x3f;

		if (primary == DW_CFA_advance_loc)
			return operand * code_align;
		if (op >= DW_CFA_advance_loc1 && op <= DW_CFA_advance_loc4)
			return reader_uint(program, 1u << (op - DW_CFA_advance_loc1)) * code_align;
		if (primary == DW_CFA_offset)
			set_saved(state, DW_CFA_offset_extended, operand, program);
		else if (primary == DW_CFA_restore)
			set_saved(state, DW_CFA_restore_extended, operand, program);
		else
			run_extended(state, op, program);
	}
	return UINT64_MAX;
}

static bool set_cfa(struct unwind_rule *rule, const struct cfi_state *state, uint64_t vaddr,
		    uint64_t *size)
{
	const struct cfi_row *row = &state->row;
	typeof(row->cfa) cfa = row->cfa_form == CFA_REGISTER ? row->cfa : row->expr;

	if (row->cfa_form == CFA_UNKNOWN || cfa.reg >= ARCH_NR_REGS || cfa.offset < INT32_MIN ||
	    cfa.offset > INT32_MAX - 8 || cfa.add != (int16_t)cfa.add)
		return false;
	rule->kind = row->cfa_form == CFA_DEREF ? UNWIND_CFA_DEREF : UNWIND_CFA;
	rule->cfa_reg = (uint8_t)cfa.reg;
	rule->cfa_off = (int32_t)cfa.offset;
	if (row->cfa_form == CFA_DEREF)
		rule->cfa_add = (int16_t)cfa.add;
	if (row->cfa_form == CFA_PLT) {
		uint64_t within = vaddr % PLT_ENTRY_SIZE;
		bool pushed = within >= (uint64_t)cfa.add;

		rule->cfa_off += pushed ? word_size(state) : 0;
		*size = MIN(*size, (pushed ? PLT_ENTRY_SIZE : (uint64_t)cfa.add) - within);
	}
	return true;
}

/*
 * GCC leaves the rules of a realigned frame in force at its `ret`. By then the registers are
 * restored, and the frame pointer that the rules count from is the caller's.
 */
static struct cfi_saved unless_restored(const struct cfi_state *state, struct cfi_saved saved,
					const struct unwind_rule *rule)
{
	bool at_return = rule->kind == UNWIND_CFA && rule->cfa_reg == ARCH_REG_SP &&
			 rule->cfa_off == word_size(state);

	return at_return && saved.how == SAVED_AT_FP ? (struct cfi_saved){ 0 } : saved;
}

struct unwind_rule cfi_state_rule(const struct cfi_state *state, uint64_t vaddr, uint64_t *size)
{
	static const struct unwind_rule unsupported = { .kind = UNWIND_UNSUPPORTED };
	const struct cfi_row *row = &state->row;
	struct cfi_saved ra = row->saved[CFI_RA];
	struct unwind_rule rule = { 0 };

	if (ra.undefined)
		return (struct unwind_rule){ .kind = UNWIND_ROOT };
	if (!set_cfa(&rule, state, vaddr, size))
		return unsupported;
	if (state->common->signal_frame) {
		bool at_ucontext = !state->common->is_i386 && rule.kind == UNWIND_CFA_DEREF &&
				   rule.cfa_reg == ARCH_REG_SP &&
				   rule.cfa_off == (int32_t)arch_ucontext_offset(ARCH_REG_SP) &&
				   !rule.cfa_add;

		return at_ucontext ? (struct unwind_rule){ .kind = UNWIND_SIGNAL } : unsupported;
	}
	if (ARCH_LINK_BIT != 0 && ra.how == SAVED_SAME && state->common->ra_register == ARCH_REG_RA)
		ra = saved_at(SAVED_IN_REG, ARCH_REG_RA);
	/* In longjmp and setcontext the stack pointer has a rule of its own, and is not the CFA. */
	if (ra.how == SAVED_SAME || ra.how == SAVED_LOST || row->saved[CFI_SP].how != SAVED_SAME)
		return unsupported;

	struct cfi_saved fp = unless_restored(state, row->saved[CFI_FP], &rule);
	struct cfi_saved aux = unless_restored(state, row->saved[CFI_AUX], &rule);

	rule.ra_saved = ra.how;
	rule.ra_off = ra.offset;
	rule.regs_saved = RULE_REGS_SAVED(fp.how, aux.how);
	rule.fp_off = fp.offset;
	rule.aux_off = aux.offset;
	return rule;
}
