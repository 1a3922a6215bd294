/* Follows every path from one instruction of bare code, and keeps the rules if the paths agree. */
#pragma once

#include "indexer/rows/x86/bare_code.h"
#include "indexer/rows/x86/frame_state.h"

enum flow_trust {
	FLOW_CERTAIN, /* the state is known to be right: only a contradiction refutes it */
	FLOW_GUESSED, /* a return, or code whose rule is known, has to confirm it */
};

/* Sets the rules of all that @vaddr leads to, and returns true; or sets none. */
bool flow_follow(struct bare_code *bare, uint64_t vaddr, const struct frame_state *state,
		 enum flow_trust trust);
