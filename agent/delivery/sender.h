/* Sends windows one at a time while the caller waits, on kept connections and with no store. */
#pragma once

#include "agent/delivery/delivery.h"
#include "store/stored_window.h"

struct sender;

struct sender_tally {
	uint64_t accepted, refused; /* requests */
	bool is_stuck;		    /* the last window got no final answer, and nor would another */
};

/* The options for the store and for pacing are unused. */
MUST_CHECK int sender_new(const struct delivery_options *options, struct sender **out,
			  struct error *err);
void sender_free(struct sender *sender); /* accepts NULL */
DEFINE_AUTO(sender)

/*
 * Retries briefly, and fails unless the server accepts all of @window within @timeout_ms. -ESTALE
 * if it is too old for the server. Do not call it again once the sender is stuck.
 */
MUST_CHECK int sender_send(struct sender *sender, const struct stored_window *window,
			   unsigned int timeout_ms, struct error *err);
struct sender_tally sender_get_tally(const struct sender *sender);
