/*
 * Takes closed windows off the loop's hands. A thread of its own, with every signal blocked, writes
 * each to the store and, given a URL, sends it from there. It logs its own troubles.
 */
#pragma once

#include "base/error.h"
#include "profile/labels.h"
#include "profile/profile.h"
#include "store/incident.h"
#include "uploader/protocol.h"

struct config;
struct delivery;
struct uploader_options;

/* Borrowed for the call that takes it. */
struct delivery_options {
	const char *url;	     /* NULL to send nothing */
	const struct labels *labels; /* service_name here overrides that of the samples */
	const char *state_dir;
	uint64_t store_bytes, store_age_ns;
	enum protocol_id protocol;
	const struct http_options *http; /* may be NULL */
	size_t max_requests;		 /* at once; 0 for the default */
	uint64_t interval_ns;		 /* to spread uploads over; 0 to send everything at once */
	uint64_t backlog_rate;		 /* windows of a backlog in each interval */
};

struct delivery_stats {
	uint64_t windows_stored;
	uint64_t windows_dropped;  /* the queue was full, or the disk refused them */
	uint64_t windows_sent;	   /* every profile in them got a final answer */
	uint64_t windows_unsent;   /* waiting in the store now */
	uint64_t windows_given_up; /* too old, evicted or damaged before they were sent */
	uint64_t windows_traded;   /* of history, deleted to make room on a full disk */
	uint64_t incidents_dropped;
	uint64_t profiles_accepted;
	uint64_t profiles_refused; /* for good */
	uint64_t retries;
	uint64_t profiles_split; /* again, after the server refused them for size */

	uint64_t windows_queued;		    /* waiting for the thread now */
	uint64_t requests_pending, requests_active; /* in memory now, and of those, under way */
	uint64_t store_bytes;			    /* on disk, sent or not */
	uint64_t spool_bytes;			    /* of unsent windows, on disk or in memory */
	uint64_t disk_degraded;			    /* 1 while the disk refuses windows */
	uint64_t last_success_unix_ns, last_error_unix_ns; /* of a request; 0 for never */
	char last_error[512];				   /* holds no secrets */
};

/* What it returns points into @config. */
struct delivery_options delivery_options_of(const struct config *config);
struct uploader_options delivery_uploader_options(const struct delivery_options *options);

/*
 * Fails if the state directory cannot be used, or if another daemon has it. A disk that is full or
 * read-only is logged, and memory takes its place.
 */
MUST_CHECK int delivery_start(const struct delivery_options *options, struct delivery **out,
			      struct error *err);
/*
 * Takes over one window's profiles, which have their times set and are each of another kind. NULL
 * entries are skipped, and the array stays the caller's. Never blocks: if the queue is full, its
 * oldest window is dropped.
 */
void delivery_submit(struct delivery *delivery, struct profile *const *profiles, size_t count);
/* Empties @incidents, whose windows have been submitted. Never blocks. */
void delivery_submit_incidents(struct delivery *delivery, struct incidents *incidents);
/*
 * Changes everything but the state directory, from the thread that submits. It does not wait for
 * the disk or the server, and no window is lost. On failure nothing changes.
 */
MUST_CHECK int delivery_reconfigure(struct delivery *delivery,
				    const struct delivery_options *options, struct error *err);
struct delivery_stats delivery_get_stats(struct delivery *delivery);
/*
 * Stores what is queued and sends what it can, the last window first, then frees @delivery. Returns
 * within @timeout_ms whatever the disk, the server or DNS does. Accepts NULL for either pointer.
 */
void delivery_stop(struct delivery *delivery, unsigned int timeout_ms,
		   struct delivery_stats *stats);

/*
 * Sends @profiles from the calling thread, with no store: the options for the store and for pacing
 * are unused. Retries briefly, and fails unless the server accepts everything within @timeout_ms.
 * Samples without a service_name label are filed under their comm. NULL entries are skipped.
 */
MUST_CHECK int delivery_push(const struct delivery_options *options,
			     struct profile *const *profiles, size_t count, unsigned int timeout_ms,
			     struct error *err);
