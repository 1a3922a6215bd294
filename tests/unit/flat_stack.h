/* For the stepper to read: a stack at address 0, and no unwind rows. */
#pragma once

#include "bpf/walk/step.h"

#define WORDS 128

struct step_source {
	__u64 words[WORDS];
};

STEP_INLINE const void *step_rows_at(const struct step_source *source, __u32 pos)
{
	return NULL;
}

STEP_INLINE bool step_read(struct step_source *source, __u64 addr, __u64 *value)
{
	if (addr % 8 || addr / 8 >= WORDS)
		return false;
	*value = source->words[addr / 8];
	return true;
}
