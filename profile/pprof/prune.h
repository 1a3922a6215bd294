/* pprof's drop_frames and keep_frames, by which a producer hides its allocator or its profiler. */
#pragma once

#include "profile/profile.h"

/*
 * Replaces *@profile with a copy in which each stack ends above the outermost function that @drop
 * matches and @keep does not. Matches at the root stay. Either pattern may be "".
 */
void profile_prune(struct profile **profile, const char *drop, const char *keep);
