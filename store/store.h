/*
 * The windows under a state directory, for the one daemon that writes them: history and the queue
 * of what is still to be sent. Its calls block on the disk, and belong to one thread at a time.
 */
#pragma once

#include "store/names.h"
#include "store/stored_window.h"

/* Unsent windows that the disk refuses wait in memory, up to this much. */
#define STORE_MAX_MEMORY_BYTES ((size_t)8 << 20)

struct store;

/*
 * Past either, the oldest windows go. For size, unsent ones go only when no others are left, and
 * the newest never does.
 */
struct store_limits {
	uint64_t bytes, age_ns;
};

struct store_stats {
	uint64_t bytes;		 /* on disk, in whole blocks */
	uint64_t memory_bytes;	 /* of unsent windows that the disk refused */
	uint64_t unsent;	 /* windows */
	uint64_t unsent_bytes;	 /* on disk or in memory */
	uint64_t evicted_unsent; /* windows, since opening */
	uint64_t traded;	 /* windows of history that made room on a full disk, likewise */
	uint64_t vanished;	 /* windows that something else deleted, likewise */
	uint64_t vanished_unsent;
	uint64_t nr_remade; /* times that the directory or its lock had to be made again */
	bool degraded;	    /* the disk refused the last write */
	bool homeless;	    /* the directory is gone or another's, and not for want of space */
};

/*
 * Creates @state_dir if need be, and locks it. -EBUSY if another process has it. If the disk is
 * full or read-only, this succeeds with a degraded store and the reason in @err.
 */
MUST_CHECK int store_open(const char *state_dir, struct store_limits limits, struct store **out,
			  struct error *err);
void store_free(struct store *store); /* accepts NULL */
DEFINE_AUTO(store)
/* They apply from the next window. */
void store_set_limits(struct store *store, struct store_limits limits);

/*
 * Adds @window, then applies the limits as of its end. If the disk refuses it this fails, but an
 * @unsent one is still listed, from memory, and is written once the disk takes another. A directory
 * or a lock that was deleted is made again.
 */
MUST_CHECK int store_append(struct store *store, const struct stored_window *window, bool unsent,
			    struct error *err);
/* Entries are in order of id. */
/* The id of the window that was appended last. */
uint64_t store_last_id(const struct store *store);
size_t store_count(const struct store *store);
struct store_entry store_entry(const struct store *store, size_t index);
/* False too if the window has gone. */
bool store_is_unsent(const struct store *store, uint64_t id);
/* As stored_window_decode(). -ENOENT if the window has gone. */
MUST_CHECK int store_load(struct store *store, uint64_t id, struct stored_window *window,
			  struct error *err);
/* The window is no longer to be sent. A failure means that a restart would send it again. */
MUST_CHECK int store_settle(struct store *store, uint64_t id, struct error *err);

/* For coarsen.h. Only a window that is on disk and not waiting to be sent may be merged. */
bool store_may_merge(const struct store *store, size_t index);
void store_never_merge(struct store *store, size_t index);
/* Puts @merged in the place of @count windows, in one step. -EWOULDBLOCK while someone reads. */
MUST_CHECK int store_replace(struct store *store, size_t first, size_t count,
			     const struct stored_window *merged, struct error *err);

struct store_limits store_get_limits(const struct store *store);
struct store_stats store_get_stats(const struct store *store);
