/*
 * Gives each of the daemon's profiles its lives: see profile/lives.h. A process is listed from its
 * first sample of a kind until it ends, or has had no such sample for five minutes.
 */
#pragma once

#include "capture/window.h"
#include "discovery/discovery.h"
#include "profile/profile.h"

/* All zeroes is an empty one. */
struct census {
	struct map members[NR_PROFILE_KINDS]; /* by the address of the process */
};

/* Whether a heap is still followed, so that even a window with no blocks is a snapshot. */
bool census_has_heaps(const struct census *census);
/* Call it for each window, in order. @profiles is by kind, and @discovery may be NULL. */
void census_take(struct census *census, const struct window *window, struct discovery *discovery,
		 struct profile *const profiles[NR_PROFILE_KINDS]);
/* Before the processes are freed. */
void census_fini(struct census *census);
