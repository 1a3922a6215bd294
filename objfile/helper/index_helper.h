/*
 * The small process that forks a worker for each request, and answers for workers that crash or
 * get stuck. It touches no target's file itself, so it can always be stopped. While it has workers,
 * it sends a reply to no request once a second, to show that it runs.
 */
#pragma once

#include "objfile/helper/index_worker.h"

/* How many requests may be unanswered. */
#define INDEX_HELPER_MAX_REQUESTS 128

struct index_helper {
	int socket; /* carries messages.h; -1 while there is no process */
	pid_t pid;
};

/* Borrows @setup for the call. Its socket, locks_fd, describe and bad_files are not read. */
MUST_CHECK int index_helper_start(struct index_helper *helper,
				  const struct index_worker_setup *setup, struct error *err);
/* Its workers die with it, and nobody waits for them. Does nothing if there is no process. */
void index_helper_stop(struct index_helper *helper);
/* A program that indexes files calls this first in main(). In the helper, it never returns. */
void index_helper_run_if_asked(char **argv, index_describer *describe);
