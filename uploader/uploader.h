/*
 * Sends a few windows at a time to a server, the newest first, and retries with backoff. It belongs
 * to one thread at a time, and works only inside uploader_run().
 */
#pragma once

#include "store/window.h"

struct uploader;

enum uploader_outcome {
	UPLOADER_ACCEPTED,
	UPLOADER_WILL_RETRY,
	UPLOADER_NEEDS_FIXING, /* it will be retried, but the URL or the credentials are wrong */
	UPLOADER_REFUSED,      /* for good */
};

/* Called from uploader_run(). They must not call the uploader. */
struct uploader_hooks {
	/* One try at one profile ended. @err is NULL if it was accepted, and holds no secrets. */
	void (*tried)(void *ctx, enum uploader_outcome outcome, const struct error *err);
	/* Every profile of window @id was accepted or refused, or else it became too old to send.
	 */
	void (*finished)(void *ctx, uint64_t id, bool too_old);
	void *ctx;
};

MUST_CHECK int uploader_new(const char *url, const struct uploader_hooks *hooks,
			    struct uploader **out, struct error *err);
void uploader_free(struct uploader *uploader); /* accepts NULL */
DEFINE_AUTO(uploader)

/* Whether the server would refuse a window that starts at @time_ns for its age. */
bool uploader_is_too_old(uint64_t time_ns);
bool uploader_has_room(const struct uploader *uploader);
bool uploader_has_window(const struct uploader *uploader, uint64_t id);
/* Borrows @window for the call. A higher @id goes first. */
void uploader_add(struct uploader *uploader, uint64_t id, const struct window *window);
/* For shutdown: makes room for one more window, and tries everything once more without waiting. */
void uploader_hurry(struct uploader *uploader);
/* Whether anything is being sent or will be tried again. */
bool uploader_is_busy(const struct uploader *uploader);
/*
 * Works until something happens, @wake_fd (or -1) is readable, or CLOCK_MONOTONIC reaches
 * @deadline_ns (or UINT64_MAX). With nothing to send, it sleeps.
 */
void uploader_run(struct uploader *uploader, int wake_fd, uint64_t deadline_ns);
