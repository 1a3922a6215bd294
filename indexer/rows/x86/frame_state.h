/* What is known of a function's frame before one of its instructions. */
#pragma once

#include "bpf/abi/arch.h"
#include "bpf/abi/rows.h"
#include "indexer/rows/x86/insn.h"

/* The stack pointer's depth when a function begins, and when it returns. */
#define ENTRY_DEPTH 8

/* Where the caller's value of a register is. With neither, it is lost. */
struct kept_reg {
	int32_t slot; /* this far below the CFA, or 0 */
	bool in_place;
};

struct frame_state {
	int32_t depth[ARCH_NR_REGS]; /* how far below the CFA each of `known` points */
	uint16_t known;
	struct kept_reg fp, aux;
	uint8_t after_syscall; /* counts down over the instructions that follow one */
	bool is_root;
};

struct frame_state frame_state_at_entry(void);
/* False unless @rule is of the plain sort. */
bool frame_state_from_rule(const struct unwind_rule *rule, struct frame_state *state);
struct unwind_rule frame_state_rule(const struct frame_state *state);

/*
 * Moves past @insn. False if that takes down more than the function has built, which no compiled
 * function does; nothing is known of the frame after that.
 */
bool frame_state_apply(struct frame_state *state, const struct insn *insn);
/* Keeps what @other agrees with, and says whether that changed @state. */
bool frame_state_merge(struct frame_state *state, const struct frame_state *other);
/* Whether the two cannot be states of one frame. */
bool frame_state_conflicts(const struct frame_state *a, const struct frame_state *b);

static inline bool frame_state_knows(const struct frame_state *state, unsigned int reg)
{
	return reg < ARCH_NR_REGS && (state->known >> reg & 1);
}

/* The stack pointer's depth, or 0 if it is unknown. */
static inline int32_t frame_state_depth(const struct frame_state *state)
{
	return frame_state_knows(state, ARCH_REG_SP) ? state->depth[ARCH_REG_SP] : 0;
}
