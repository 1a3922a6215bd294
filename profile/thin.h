/*
 * Bounding a profile's size without changing any total, any function's self value or any label's.
 */
#pragma once

#include "profile/profile.h"

/* What stands for the callers that were given up. */
#define THIN_MARKER "[coarsened]"
#define THIN_MOST_FRAMES 3 /* in a stack that was cut */

/*
 * A copy without the labels @drop_keys and those in PROFILE_LABEL_LOCAL, in which only the @count
 * heaviest samples keep their stacks. Each of the rest keeps the function at its leaf, and the
 * interpreted one that reports charge it to. The caller frees it.
 */
MUST_CHECK struct profile *profile_thin(const struct profile *profile, size_t count,
					const char *const *drop_keys);
