/* One window's profiles, and their form on disk, which docs/internals/store.md describes. */
#pragma once

#include "base/error.h"
#include "profile/labels.h"
#include "profile/profile.h"

#define WINDOW_FORMAT_VERSION 1

/* All zeroes is an empty one. It owns its profiles. */
struct stored_window {
	uint64_t time_ns, duration_ns;
	struct labels labels; /* as configured when it was taken */
	VEC(struct profile *) profiles;
};

/* Takes over those of @profiles that are not NULL, and their times. */
void stored_window_add_profiles(struct stored_window *window, struct profile *const *profiles,
				size_t count);
/* Appends the file's bytes to @out. */
void stored_window_encode(const struct stored_window *window, struct bytes *out);
/* Whether there is the memory to work on windows whose files have @file_bytes. */
bool stored_window_has_room(uint64_t file_bytes);
/*
 * Fills the empty @window, which needs stored_window_fini() even on failure. -EBADMSG for damage,
 * -ENOTSUP for a later version's file, and -ENOMEM if there is no room for it now.
 */
MUST_CHECK int stored_window_decode(const void *data, size_t len, struct stored_window *window,
				    struct error *err);
/* The same for the file @name. */
MUST_CHECK int stored_window_read(int dir_fd, const char *name, struct stored_window *window,
				  struct error *err);
/* Fills the empty @out for digest_read(). False if the file has no digest that can be read. */
bool stored_window_read_digest(int dir_fd, const char *name, struct bytes *out);
bool stored_window_detect(const void *data, size_t len);
void stored_window_fini(struct stored_window *window);

static inline void cleanup_stored_window(struct stored_window *window)
{
	stored_window_fini(window);
}
