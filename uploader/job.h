/* What is left to send of one window, as requests. It knows nothing of the network. */
#pragma once

#include "store/window.h"
#include "uploader/pacing.h"
#include "uploader/protocol.h"

/* So that a server which calls everything too large does not get each sample on its own. */
#define JOB_MAX_SPLITS 8

struct job_request {
	struct job *job;
	struct protocol_request wire; /* a retry sends the same bytes, which a server can merge */
	struct pacing_record record;
	unsigned int nr_splits;
	bool under_way;
};

struct job {
	uint64_t id, time_ns;
	VEC(struct job_request *) requests;
	size_t nr_under_way, bytes;
	bool fresh, too_old;
	bool has_progress; /* starting the window afresh would repeat or forget something */
};

/* Borrows @window for the call. Each request starts with @record. */
MUST_CHECK struct job *job_new(uint64_t id, const struct window *window,
			       const struct protocol *protocol, struct pacing_record record);
void job_free(struct job *job);
/* Takes @request out of its job, and frees it. */
void job_settle(struct job_request *request);
/* Replaces @request with its halves. Returns false, and changes nothing, if it cannot. */
bool job_split(struct job_request *request, const struct protocol *protocol,
	       struct pacing_record record);
