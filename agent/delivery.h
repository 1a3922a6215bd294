/*
 * Takes closed windows off the loop's hands. A thread of its own, with every signal blocked, writes
 * each to the store and, given a URL, sends it from there. It logs its own troubles.
 */
#pragma once

#include "base/error.h"
#include "profile/labels.h"
#include "profile/profile.h"

struct delivery;

/* Borrowed for the call that takes it. */
struct delivery_options {
	const char *url;	     /* NULL to send nothing */
	const struct labels *labels; /* service_name here overrides that of the samples */
	const char *state_dir;
	uint64_t store_bytes, store_age_ns;
};

struct delivery_stats {
	uint64_t windows_stored;
	uint64_t windows_dropped;  /* the queue was full, or the disk refused them */
	uint64_t windows_sent;	   /* every profile in them got a final answer */
	uint64_t windows_unsent;   /* waiting in the store now */
	uint64_t windows_given_up; /* too old, evicted or damaged before they were sent */
	uint64_t profiles_accepted;
	uint64_t profiles_refused; /* for good */
	uint64_t retries;
};

/* Fails if the state directory cannot be used, or if another daemon has it. */
MUST_CHECK int delivery_start(const struct delivery_options *options, struct delivery **out,
			      struct error *err);
/*
 * Takes over one window's profiles, which have their times set and are each of another kind. NULL
 * entries are skipped, and the array stays the caller's. Never blocks: if the queue is full, its
 * oldest window is dropped.
 */
void delivery_submit(struct delivery *delivery, struct profile *const *profiles, size_t count);
struct delivery_stats delivery_get_stats(struct delivery *delivery);
/*
 * Stores what is queued and sends what it can, newest first, then frees @delivery. Returns within
 * @timeout_ms whatever the disk, the server or DNS does. Accepts NULL for either pointer.
 */
void delivery_stop(struct delivery *delivery, unsigned int timeout_ms,
		   struct delivery_stats *stats);

/*
 * Sends @profiles from the calling thread, with no store: only the URL and the labels of @options
 * are used. Retries briefly, and fails unless the server accepts everything within @timeout_ms.
 * Samples without a service_name label are filed under their comm. NULL entries are skipped.
 */
MUST_CHECK int delivery_push(const struct delivery_options *options,
			     struct profile *const *profiles, size_t count, unsigned int timeout_ms,
			     struct error *err);
