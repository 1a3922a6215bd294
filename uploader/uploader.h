/*
 * Sends windows to a server, the newest first, and retries as uploader/pacing.h allows. It belongs
 * to one thread at a time, and works only inside uploader_run().
 */
#pragma once

#include "uploader/upload.h"

/* Enough for 1,600 profiles in 10 s from a server that takes 200 ms over each. */
#define UPLOADER_DEFAULT_REQUESTS 32
/* Past either, the oldest windows are forgotten, and the caller has to add them again. */
#define UPLOADER_MAX_WINDOWS 64
#define UPLOADER_MAX_BYTES ((size_t)16 << 20)

struct uploader;

/* Borrowed for the call that takes it. */
struct uploader_options {
	const char *url;
	enum protocol_id protocol;
	const struct http_options *http; /* may be NULL */
	size_t max_requests;		 /* at once; 0 for the default */
};

enum uploader_outcome {
	UPLOADER_ACCEPTED,
	UPLOADER_SPLIT, /* it was too large, and its halves will be sent */
	UPLOADER_WILL_RETRY,
	UPLOADER_NEEDS_FIXING, /* it will be retried, but a setting is wrong, here or there */
	UPLOADER_REFUSED,      /* for good */
};

/* Called from uploader_run(). They must not call the uploader. */
struct uploader_hooks {
	/* One try at one profile ended. @err is NULL if it was accepted, and holds no secrets. */
	void (*tried)(void *ctx, enum uploader_outcome outcome, const struct error *err);
	/* Every profile of window @id was accepted or refused, or the server found it too old. */
	void (*finished)(void *ctx, uint64_t id, bool too_old);
	void *ctx;
};

struct uploader_load {
	size_t windows, bytes;
	size_t requests, under_way;
};

MUST_CHECK int uploader_new(const struct uploader_options *options,
			    const struct uploader_hooks *hooks, struct uploader **out,
			    struct error *err);
void uploader_free(struct uploader *uploader); /* accepts NULL */
DEFINE_AUTO(uploader)

/* Whether the server has said that it takes nothing from as early as @time_ns. */
bool uploader_is_too_old(const struct uploader *uploader, uint64_t time_ns);
bool uploader_has_window(const struct uploader *uploader, uint64_t id);
struct uploader_load uploader_get_load(const struct uploader *uploader);
/* Whether the server is taking profiles, and everything added so far has had a try. */
bool uploader_wants_backlog(const struct uploader *uploader);
/* Makes the requests for @window, which is borrowed for the call. */
MUST_CHECK struct upload *uploader_encode(struct uploader *uploader, uint64_t id,
					  const struct stored_window *window);
/* False if @upload was encoded for another protocol. */
bool uploader_can_send(const struct uploader *uploader, const struct upload *upload);
/*
 * Takes over @upload. A higher id goes first. A @fresh one makes the uploader forget the windows
 * that have got nowhere, so an outage takes no memory.
 */
void uploader_add(struct uploader *uploader, struct upload *upload, bool fresh);

/* Starts no more requests, so that another uploader can take over without repeating any. */
void uploader_drain(struct uploader *uploader);
/* Frees @old, keeping what it had left to send if the protocol is the same. */
void uploader_take_over(struct uploader *uploader, struct uploader *old);
/* For shutdown: tries everything once more without waiting. */
void uploader_hurry(struct uploader *uploader);
/* Whether anything is being sent or will be tried again. */
bool uploader_is_busy(const struct uploader *uploader);
/*
 * Works until something happens, @wake_fd (or -1) is readable, or CLOCK_MONOTONIC reaches
 * @deadline_ns (or UINT64_MAX). With nothing to send, it sleeps.
 */
void uploader_run(struct uploader *uploader, int wake_fd, uint64_t deadline_ns);
