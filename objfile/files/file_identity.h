/* Tells files apart by what is in them. It parses nothing, so it is safe to run as root. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

struct file_identity {
	uint64_t low, high;
};

/* @st describes @fd. -ESTALE if the file turns out shorter than that. */
MUST_CHECK int file_identity_read(int fd, const struct stat *st, struct file_identity *out,
				  struct error *err);

/* The identity of a pair, in that order. */
struct file_identity file_identity_combine(struct file_identity first, struct file_identity second);

static inline bool file_identity_equal(struct file_identity a, struct file_identity b)
{
	return a.low == b.low && a.high == b.high;
}
