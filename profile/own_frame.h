/*
 * Finds the one function to blame for a stack: the application's frame that is nearest to the leaf.
 * Libraries, the language's runtime and the kernel are passed over, unless the stack has nothing
 * else. Unlike a table of frames, this looks only at the locations that it needs, so the daemon can
 * afford it for every window.
 */
#pragma once

#include "profile/profile.h"

struct own_frames {
	const struct profile *profile;
	struct own_location *locations; /* by id, filled in on first use */
	bool has_interpreted;
};

/* Borrows @profile, which must gain no locations meanwhile. */
void own_frames_init(struct own_frames *own, const struct profile *profile);
void own_frames_fini(struct own_frames *own);
/* The id of that function in the profile, or 0 if @sample has none. */
uint32_t own_frames_find(struct own_frames *own, const struct profile_sample *sample);
/* Its name, or "[unknown]". */
const char *own_frames_name(struct own_frames *own, const struct profile_sample *sample);

static inline void cleanup_own_frames(struct own_frames *own)
{
	own_frames_fini(own);
}
