/* Making a profile small enough for a browser, without changing any total or self value. */
#pragma once

#include "base/strings.h"
#include "profile/profile.h"

/* Of one profile. Frames are counted over its samples' stacks. */
#define FLAME_MAX_SAMPLES 200000
#define FLAME_MAX_FRAMES 6000000

struct flame_fit {
	const struct profile *profile;
	size_t whole_stacks; /* how many samples kept their callers; 0 if all did */
	struct strings dropped_labels;
	struct profile *copy;
};

/*
 * @out may borrow @profile. The labels in the NULL-terminated list @needed stay, as does the slot.
 */
void flame_fit(const struct profile *profile, const char *const *needed, struct flame_fit *out);

static inline void cleanup_flame_fit(struct flame_fit *fit)
{
	strings_fini(&fit->dropped_labels);
	profile_free(fit->copy);
}
