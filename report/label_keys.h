/* The keys of the labels that an input has, for the message about one that it lacks. */
#pragma once

#include "profile/profile.h"

void label_keys_add(struct interner *keys, const struct profile *profile,
		    const struct profile_label *labels, size_t count);
/* These always fail, and say what to choose in place of @key. */
MUST_CHECK int label_keys_refuse(const struct interner *keys, const char *key, struct error *err);
MUST_CHECK int label_keys_refuse_in(const struct profile *profile, const char *key,
				    struct error *err);
