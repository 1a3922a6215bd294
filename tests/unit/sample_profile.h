/* Small profiles, written as text. */
#pragma once

#include "profile/profile.h"

/*
 * Adds @count to each value of the sample with @stack, which is root first with spaces between
 * frames: "main work+inlined k:vfs_read". Its comm is @service too.
 */
void sample_profile_add(struct profile *profile, const char *service, int pid, const char *stack,
			int64_t count);
/* 3 samples in "main work" of service app, and 2 in "main k:read" of service db. */
struct profile *sample_profile_new(enum profile_kind kind, uint64_t time_ns);
/* As folded stacks. The text lasts until the next call. */
const char *sample_profile_folded(const struct profile *profile);
