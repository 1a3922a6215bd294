/* The file formats that a profile can be written in, and the file names that stand for them. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum profile_format {
	PROFILE_FORMAT_PPROF,
	PROFILE_FORMAT_FOLDED,
	NR_PROFILE_FORMATS,
};

/* By format, with a NULL at the end. */
extern const char *const profile_format_names[NR_PROFILE_FORMATS + 1];

/* ".pb.gz" or ".folded". */
const char *profile_format_extension(enum profile_format format);
/* False if the extension of @path stands for no format. */
bool profile_format_of_path(const char *path, enum profile_format *format);
/* "x.pb.gz" gives "x.cpu.pb.gz", and "x" gives "x.cpu". The caller frees the result. */
MUST_CHECK char *profile_format_path_for_kind(const char *path, enum profile_kind kind);
/*
 * Appends @profile to @out. Formats with one value for each stack use @sample_type, or the kind's
 * usual type if that is NULL or belongs to another of our kinds.
 */
MUST_CHECK int profile_format_encode(const struct profile *profile, enum profile_format format,
				     const char *sample_type, struct bytes *out, struct error *err);
