/* Reads a file of any format that we know, telling which by its content. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* Of a file, and of what it expands to. */
#define INPUT_MAX_BYTES ((size_t)256 << 20)

/* It owns them. */
struct profile_list {
	struct profile **items;
	size_t len, cap;
};

/*
 * Adds to @out the one profile of a pprof or folded file, or one for each map of bpftrace's output
 * or event of perf script's. It may change or free @data.
 */
MUST_CHECK int input_decode(struct bytes *data, struct profile_list *out, struct error *err);
void profile_list_fini(struct profile_list *list);

static inline void cleanup_profile_list(struct profile_list *list)
{
	profile_list_fini(list);
}
