/*
 * Which processes a window's profile covers, and for how long. Samples cannot tell that: a process
 * may have run for a part of the window, been idle, or had an empty heap. The lives are a profile
 * of their own, with a sample for each process that has the process's labels and no stack.
 */
#pragma once

#include "profile/profile.h"

enum life_type {
	LIFE_NS,      /* how long it lived within the window */
	LIFE_SAMPLES, /* its part of the covered profile's first type */
	NR_LIFE_TYPES,
};

MUST_CHECK struct profile *lives_new(void);
/*
 * Gives lives to a window's @profile that was stored without them: each pid counts for the whole
 * window. It gets none if the window is long, or if a sample has no pid.
 */
void lives_guess(struct profile *profile);
/* The sample's pid, or 0. */
int64_t lives_pid_of(const struct profile *profile, const struct profile_sample *sample);
