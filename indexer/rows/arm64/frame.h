/* What the instructions so far have done to a function's frame. All zeroes is its entry. */
#pragma once

#include "bpf/abi/rows.h"
#include "indexer/rows/arm64/a64.h"

#define FRAME_LOST (-1)

/* Places are distances below the caller's stack pointer, or FRAME_LOST. */
struct frame {
	int16_t sp;
	int16_t record;		    /* where x29 points; 0 if not into this frame */
	int16_t saved_fp, saved_ra; /* 0 while the caller's value is still in the register */
	uint16_t x12; /* the size of a large frame on its way to the stack pointer, or 0 */
};

void frame_apply(struct frame *frame, uint32_t insn);
struct unwind_rule frame_rule(const struct frame *frame);
