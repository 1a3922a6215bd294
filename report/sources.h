/*
 * Source text for the lines of a report. The profiled program chose the paths, so a file is read
 * only if it is regular, is called like a source file or starts with #!, and mentions the function.
 */
#pragma once

#include "profile/frames.h"

struct source_file {
	struct bytes text;
	VEC(size_t) starts; /* of each line */
};

/* Set the first two, and leave the rest zero. */
struct sources {
	/* Separated by colons; or NULL, for the recorded path and then the current directory. */
	const char *dirs;
	uint64_t profile_end_ns; /* Unix time, or 0 */
	bool has_newer;		 /* some file was written after the profile was taken */
	struct interner paths;
	VEC(struct source_file) files;
};

/* The text of @line, with spaces for tabs; or NULL. The caller frees it. */
MUST_CHECK char *sources_line(struct sources *sources, const struct frame_line *line,
			      const char *function);
void sources_fini(struct sources *sources);

static inline void cleanup_sources(struct sources *sources)
{
	sources_fini(sources);
}
