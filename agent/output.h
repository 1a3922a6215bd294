/*
 * A file that the user asked for. It is checked before the capture and replaced in one step after
 * it, so a failure at any point leaves what was there.
 */
#pragma once

#include "agent/invoker.h"
#include "base/error.h"
#include "base/vec.h"

struct output {
	char *path; /* as the user knows it; NULL for no output */
	char *name; /* in the directory; NULL if fd is a stream */
	int fd;	    /* the directory, or the stream */
};

/* "-" is stdout. Call output_fini() whether or not this succeeds. */
MUST_CHECK int output_init(struct output *output, const char *path, struct error *err);
void output_fini(struct output *output); /* accepts all zeroes */
/* Whether anything else written to stdout would end up in it. A terminal does not count. */
bool output_shares_stdout(const struct output *output);
/* Under sudo, a new file belongs to the invoker. */
MUST_CHECK int output_write(const struct output *output, const struct bytes *content,
			    struct error *err);

static inline void cleanup_output(struct output *output)
{
	output_fini(output);
}
