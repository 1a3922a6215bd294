/*
 * Code that no symbol names. A function is called after its file and the file offset of its start,
 * as in "[libfoo.so+0x11a0]". Where the unwind tables give no start, it is "[libfoo.so]".
 */
#pragma once

#include "profile/profile.h"

/* @start may be NULL. The caller frees the result. */
MUST_CHECK char *unnamed_name(const char *path, const uint32_t *start);
/* The "+0x11a0]" at the end of such a name, or NULL. */
char *unnamed_offset(const char *name);
/* Whether @location is code that lacks a name. A marker such as [truncated] is no code. */
bool unnamed_location(const struct profile *profile, const struct profile_location *location);

/* Shares are of the frames of all stacks, each weighted by its sample's value. */
struct unnamed_survey {
	double named_share;
	const char *worst_file; /* with the most unnamed frames; NULL if there are none */
	double worst_share;
	bool is_left_to_reader; /* that file's frames are bare addresses, from --symbols none */
};

/* @type is the index of a sample type. */
struct unnamed_survey unnamed_survey(const struct profile *profile, size_t type);
/*
 * How to get the worst file's names, or NULL if few are missing. The caller escapes and frees it.
 */
MUST_CHECK char *unnamed_advice(const struct unnamed_survey *survey);
/* Whether a distribution's package is likely to have installed @path. */
bool unnamed_is_packaged(const char *path);
