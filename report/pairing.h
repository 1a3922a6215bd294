/* Finds the stacks that are another's under a new name, or with a function inlined or no longer. */
#pragma once

#include "report/stacks.h"

/*
 * Moves the value that each such stack had before to its match. Returns, for each stack, one more
 * than the index of the stack that it took most from, or 0. The caller frees that.
 */
MUST_CHECK uint32_t *pairing_run(struct stacks *stacks);
