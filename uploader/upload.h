/* What is left to send of one window, as requests. It knows nothing of the network. */
#pragma once

#include "store/stored_window.h"
#include "uploader/pacing.h"
#include "uploader/protocol.h"

/* So that a server which calls everything too large does not get each sample on its own. */
#define UPLOAD_MAX_SPLITS 8

struct upload_request {
	struct upload *upload;
	struct protocol_request wire; /* a retry sends the same bytes, which a server can merge */
	struct pacing_record record;
	unsigned int nr_splits;
	bool under_way;

	/* See uploader/refusal.h. */
	char *held_for; /* the server's refusal, while the request awaits the rest of its window */
	bool was_refused;
	uint64_t accepted_at_refusal, accepted_at_start; /* the tally of all requests, then */
};

struct upload {
	uint64_t id, time_ns;
	const struct protocol *protocol;
	VEC(struct upload_request *) requests;
	size_t nr_under_way, nr_held, nr_accepted, bytes;
	size_t nr_refused_in_a_row, most_refused_in_a_row; /* of those held */
	uint64_t accepted_at_refusal;
	bool fresh, too_old;
	bool has_progress; /* starting the window afresh would repeat or forget something */
};

/* Borrows @window for the call. Each request starts with @record. */
MUST_CHECK struct upload *upload_new(uint64_t id, const struct stored_window *window,
				     const struct protocol *protocol, struct pacing_record record);
void upload_free(struct upload *upload); /* accepts NULL */
/* Takes @request out of its upload, and frees it. */
void upload_settle(struct upload_request *request);
/* Frees @request and appends its halves. Returns false, and changes nothing, if it cannot. */
bool upload_split(struct upload_request *request, const struct protocol *protocol,
		  struct pacing_record record);
