/* Folded stacks, as flame graph tools read them: "comm;root;...;leaf;kernel_leaf_[k] 12". */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/*
 * Appends one line for each distinct stack to @out, sorted. @sample_type names the value, or is
 * NULL for the usual one of the profile's kind. Fails if the profile has no such type.
 */
MUST_CHECK int folded_encode(const struct profile *profile, const char *sample_type,
			     struct bytes *out, struct error *err);
