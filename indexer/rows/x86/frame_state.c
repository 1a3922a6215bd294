#include "indexer/rows/x86/frame_state.h"

#define WORD 8
#define MAX_DEPTH (1 << 28)
#define FRAME_POINTER_DEPTH 16
/* A new thread tests the result of clone, branches, and clears its frame pointer. */
#define CLONE_CHILD_INSNS 4

static void forget(struct frame_state *state, unsigned int reg)
{
	state->known &= (uint16_t) ~(1u << reg);
}

static void set_depth(struct frame_state *state, unsigned int reg, int64_t depth)
{
	if (depth < -MAX_DEPTH || depth > MAX_DEPTH)
		return;
	state->known |= 1u << reg;
	state->depth[reg] = (int32_t)depth;
}

static struct kept_reg *kept(struct frame_state *state, unsigned int reg)
{
	if (reg == ARCH_REG_FP)
		return &state->fp;
	return reg == ARCH_REG_AUX ? &state->aux : NULL;
}

static bool has_frame_pointer(const struct frame_state *state)
{
	return frame_state_knows(state, ARCH_REG_FP) &&
	       state->depth[ARCH_REG_FP] == FRAME_POINTER_DEPTH &&
	       state->fp.slot == FRAME_POINTER_DEPTH;
}

struct frame_state frame_state_at_entry(void)
{
	struct frame_state state = { .fp.in_place = true, .aux.in_place = true };

	set_depth(&state, ARCH_REG_SP, ENTRY_DEPTH);
	return state;
}

static struct kept_reg kept_from_rule(unsigned int saved, int offset)
{
	return (struct kept_reg){ saved == SAVED_AT_CFA ? -offset : 0, saved == SAVED_SAME };
}

bool frame_state_from_rule(const struct unwind_rule *rule, struct frame_state *state)
{
	if (rule->kind != UNWIND_CFA || rule->ra_saved != SAVED_AT_CFA || rule->ra_off != -WORD ||
	    rule->cfa_reg >= ARCH_NR_REGS)
		return false;
	*state = (struct frame_state){ .fp = kept_from_rule(RULE_FP_SAVED(rule), rule->fp_off),
				       .aux = kept_from_rule(RULE_AUX_SAVED(rule), rule->aux_off) };
	set_depth(state, rule->cfa_reg, rule->cfa_off);
	return state->known;
}

static unsigned int kept_to_rule(struct kept_reg reg, __s16 *offset)
{
	if (reg.slot > 0 && reg.slot <= INT16_MAX) {
		*offset = (int16_t)-reg.slot;
		return SAVED_AT_CFA;
	}
	return reg.in_place ? SAVED_SAME : SAVED_LOST;
}

/* A frame pointer stays right even where a callee pops its own arguments. */
static unsigned int best_base(const struct frame_state *state)
{
	static const uint8_t followed[] = { ARCH_REG_SP, ARCH_REG_FP, ARCH_REG_AUX };

	if (has_frame_pointer(state))
		return ARCH_REG_FP;
	for (size_t i = 0; i < ARRAY_SIZE(followed); i++) {
		if (frame_state_knows(state, followed[i]))
			return followed[i];
	}
	return (unsigned int)__builtin_ctz(state->known);
}

struct unwind_rule frame_state_rule(const struct frame_state *state)
{
	if (state->is_root || !state->known)
		return (struct unwind_rule){ .kind = state->is_root ? UNWIND_ROOT :
								      UNWIND_UNSUPPORTED };

	struct unwind_rule rule = { .kind = UNWIND_CFA, .ra_saved = SAVED_AT_CFA, .ra_off = -WORD };
	unsigned int fp = kept_to_rule(state->fp, &rule.fp_off);
	unsigned int aux = kept_to_rule(state->aux, &rule.aux_off);

	rule.cfa_reg = (uint8_t)best_base(state);
	rule.cfa_off = state->depth[rule.cfa_reg];
	rule.regs_saved = RULE_REGS_SAVED(fp, aux);
	return rule;
}

static void save(struct kept_reg *reg, int64_t slot)
{
	if (reg && reg->in_place && !reg->slot && slot > ENTRY_DEPTH && slot <= MAX_DEPTH)
		reg->slot = (int32_t)slot;
}

static void restore(struct kept_reg *reg, int64_t slot)
{
	if (reg && reg->slot && reg->slot == slot)
		*reg = (struct kept_reg){ .in_place = true };
}

static void pop(struct frame_state *state, unsigned int reg, int32_t depth)
{
	if (!depth || reg == ARCH_REG_SP)
		return;
	restore(kept(state, reg), depth);
	set_depth(state, ARCH_REG_SP, depth - WORD);
}

/* @state has already forgotten the registers that @insn writes. */
static void apply_effect(struct frame_state *state, const struct frame_state *before,
			 const struct insn *insn)
{
	int32_t depth = frame_state_depth(before);

	switch (insn->effect) {
	case EFFECT_PUSH:
		if (depth) {
			set_depth(state, ARCH_REG_SP, depth + WORD);
			save(kept(state, insn->src), depth + WORD);
		}
		break;
	case EFFECT_POP:
		if (!depth && insn->dst == ARCH_REG_FP && has_frame_pointer(before))
			depth = FRAME_POINTER_DEPTH;
		pop(state, insn->dst, depth);
		break;
	case EFFECT_LEAVE:
		if (frame_state_knows(before, ARCH_REG_FP))
			pop(state, ARCH_REG_FP, before->depth[ARCH_REG_FP]);
		break;
	case EFFECT_COPY:
		if (frame_state_knows(before, insn->src))
			set_depth(state, insn->dst,
				  (int64_t)before->depth[insn->src] - insn->offset);
		break;
	case EFFECT_STORE:
		if (frame_state_knows(before, insn->dst))
			save(kept(state, insn->src),
			     (int64_t)before->depth[insn->dst] - insn->offset);
		break;
	case EFFECT_LOAD:
		if (frame_state_knows(before, insn->src))
			restore(kept(state, insn->dst),
				(int64_t)before->depth[insn->src] - insn->offset);
		break;
	case EFFECT_CLEAR:
		/*
		 * The psABI's mark of the outermost frame. Any other function would save it first.
		 */
		state->is_root |= insn->dst == ARCH_REG_FP && before->after_syscall &&
				  before->fp.in_place && !before->fp.slot;
		break;
	case EFFECT_SYSCALL:
		state->after_syscall = CLONE_CHILD_INSNS;
		break;
	case EFFECT_OTHER:
		break;
	}
}

static void drop_freed_slot(struct kept_reg *reg, int32_t old_depth, int32_t depth)
{
	if (reg->in_place && reg->slot > depth && reg->slot <= old_depth)
		reg->slot = 0;
}

bool frame_state_apply(struct frame_state *state, const struct insn *insn)
{
	const struct frame_state before = *state;
	bool to_callers_frame =
		before.fp.in_place && (insn->effect == EFFECT_LEAVE ||
				       (insn->effect == EFFECT_COPY && insn->dst == ARCH_REG_SP &&
					insn->src == ARCH_REG_FP));

	if (state->is_root)
		return true;
	state->known &= (uint16_t)~insn->written;
	state->fp.in_place &= !(insn->written >> ARCH_REG_FP & 1);
	state->aux.in_place &= !(insn->written >> ARCH_REG_AUX & 1);
	state->after_syscall -= state->after_syscall > 0;
	apply_effect(state, &before, insn);

	int32_t depth = frame_state_depth(state);

	if (to_callers_frame || (frame_state_knows(state, ARCH_REG_SP) && depth < ENTRY_DEPTH)) {
		*state = (struct frame_state){ 0 };
		return false;
	}
	if (depth) {
		drop_freed_slot(&state->fp, frame_state_depth(&before), depth);
		drop_freed_slot(&state->aux, frame_state_depth(&before), depth);
	}
	return true;
}

static bool merge_kept(struct kept_reg *reg, struct kept_reg other)
{
	struct kept_reg old = *reg;

	reg->in_place &= other.in_place;
	if (reg->slot != other.slot)
		reg->slot = 0;
	return reg->in_place != old.in_place || reg->slot != old.slot;
}

bool frame_state_merge(struct frame_state *state, const struct frame_state *other)
{
	uint16_t known = state->known;

	/* What a new thread shares with its parent is, at most, the way out after a failure. */
	if (other->is_root)
		return false;
	if (state->is_root) {
		*state = *other;
		return true;
	}
	for (unsigned int reg = 0; reg < ARCH_NR_REGS; reg++) {
		if (!frame_state_knows(other, reg) || state->depth[reg] != other->depth[reg])
			forget(state, reg);
	}

	bool fp_changed = merge_kept(&state->fp, other->fp);
	bool aux_changed = merge_kept(&state->aux, other->aux);

	return fp_changed || aux_changed || state->known != known;
}

bool frame_state_conflicts(const struct frame_state *a, const struct frame_state *b)
{
	struct frame_state merged = *a;

	if (a->is_root || b->is_root || !a->known || !b->known)
		return false;
	frame_state_merge(&merged, b);
	return !merged.known;
}
