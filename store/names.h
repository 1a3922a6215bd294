/* The files in a store's windows directory, as the daemon and its readers both see them. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define STORE_WINDOWS_DIR "windows"

struct store_entry {
	uint64_t id; /* grows with each window, whatever the clock does */
	uint64_t time_ns, duration_ns;
	bool unsent;
	/* Not 0 while it is taking the place of the windows from this id to its own. */
	uint64_t merges_from;
	uint64_t size;
};

struct store_entries {
	struct store_entry *items;
	size_t len, cap;
};

struct store_name {
	char text[96];
};

struct store_name store_name_of(struct store_entry entry);
/*
 * Fills the empty @out, in order of id. What a merged window was in the middle of replacing goes to
 * @superseded instead, which may be NULL.
 */
MUST_CHECK int store_list(const char *path, struct store_entries *out,
			  struct store_entries *superseded, struct error *err);

static inline void cleanup_store_entries(struct store_entries *entries)
{
	vec_fini(entries);
}
