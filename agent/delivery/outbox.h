/*
 * Which stored window goes to the uploader, and when. A fresh one waits for this host's turn in the
 * interval. Whatever else is unsent is the backlog, which follows at a bounded rate, the oldest
 * first, because a server will refuse that one soonest. It reads no clock.
 */
#pragma once

#include "store/store.h"
#include "uploader/uploader.h"

/* Long intervals are not spread over their whole length, or their windows would grow too old. */
#define OUTBOX_MAX_SPREAD_NS (300 * NS_PER_SEC)

struct outbox_pace {
	uint64_t turn_ns;	 /* how long a fresh window waits */
	uint64_t backlog_gap_ns; /* the least time between windows of the backlog */
};

struct outbox {
	struct store *store;
	struct outbox_pace pace;
	struct upload *fresh; /* the window that is waiting for its turn, or NULL */
	uint64_t backlog_id;  /* of the window of the backlog that was last handed over */
	uint64_t fresh_due_ns, backlog_due_ns;
	uint64_t nr_given_up;
};

/* A number that is the same for as long as this host is up, and differs between hosts. */
uint64_t outbox_host_id(void);
/* With @backlog_rate windows of the backlog an interval. An @interval_ns of 0 means no waiting. */
struct outbox_pace outbox_pace_of(uint64_t host_id, uint64_t interval_ns, uint64_t backlog_rate);

/*
 * @window has just been stored. It is encoded now, so that it need not be read back. If another is
 * still waiting, that one goes at once.
 */
void outbox_add_fresh(struct outbox *outbox, struct uploader *uploader,
		      const struct stored_window *window, uint64_t now_ns);
/*
 * Gives @uploader what is due. Returns when to call again if it does nothing before, or UINT64_MAX.
 */
uint64_t outbox_feed(struct outbox *outbox, struct uploader *uploader, uint64_t now_ns);
/* Window @id is no longer to be sent. */
void outbox_settle(struct outbox *outbox, uint64_t id, bool too_old);
/* For shutdown: nothing waits any more. */
void outbox_hurry(struct outbox *outbox);
