/*
 * The small process that forks a worker for each request, and answers for workers that crash or
 * get stuck. It touches no target's file itself, so it can always be stopped.
 */
#pragma once

#include "objfile/index_worker.h"

/* How many requests may be unanswered. */
#define INDEX_HELPER_MAX_REQUESTS 128

struct index_helper {
	int socket; /* carries messages.h */
	int pidfd;
};

/* Borrows @setup's descriptors for the call, and fills in its socket, locks_fd and bad_files. */
MUST_CHECK int index_helper_start(struct index_helper *helper, struct index_worker_setup setup,
				  struct error *err);
/* Its workers die with it, and nobody waits for them. Accepts descriptors of -1. */
void index_helper_stop(struct index_helper *helper);
