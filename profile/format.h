/* The file formats that a profile can be written in, and the file names that stand for them. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum profile_format {
	PROFILE_FORMAT_PPROF,
	PROFILE_FORMAT_FOLDED,
	PROFILE_FORMAT_HTML,
	PROFILE_FORMAT_SVG,
	NR_PROFILE_FORMATS,
};

/* By format, with a NULL at the end. */
extern const char *const profile_format_names[NR_PROFILE_FORMATS + 1];

/* report/ writes these. */
static inline bool profile_format_is_graph(enum profile_format format)
{
	return format == PROFILE_FORMAT_HTML || format == PROFILE_FORMAT_SVG;
}

/* Such as ".pb.gz". */
const char *profile_format_extension(enum profile_format format);
/* False if the extension of @path stands for no format. */
bool profile_format_of_path(const char *path, enum profile_format *format);
/*
 * Sets *@format to the one that @path stands for, if any. Fails for an extension that we do not
 * know unless the format @is_given, and for another format than the one that the user @insists on.
 */
MUST_CHECK int profile_format_settle(const char *path, bool is_given, bool insists,
				     enum profile_format *format, struct error *err);
/*
 * With the tag cpu, "x.pb.gz" gives "x.cpu.pb.gz", and "x" gives "x.cpu". The caller frees the
 * result.
 */
MUST_CHECK char *profile_format_tag_path(const char *path, const char *tag);
/*
 * Appends @profile to @out, in a format that is no graph. Formats with one value for each stack use
 * @sample_type, or the kind's usual type if that is NULL or belongs to another of our kinds.
 */
MUST_CHECK int profile_format_encode(const struct profile *profile, enum profile_format format,
				     const char *sample_type, struct bytes *out, struct error *err);
