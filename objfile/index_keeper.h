/*
 * Keeps the indexing helper running. One that dies, or says nothing for a few seconds while it has
 * requests, is replaced. If that keeps happening, the process is reported as broken.
 */
#pragma once

#include "objfile/helper/index_helper.h"

struct index_keeper {
	struct index_helper helper;
	struct index_worker_setup setup; /* owns its debug_dirs and its cache's descriptor */
	int epoll_fd;			 /* borrowed */
	int timer_fd;
	bool is_ticking, awaits_replies;
	unsigned int silent_ticks;
	/* Helpers lost since one last answered, or lived for a tick with nothing to do. */
	unsigned int failures;
	uint64_t restarts;
};

/*
 * Starts the helper. Whenever there is something to do, @epoll_fd becomes readable. Takes over
 * what @setup owns, and needs index_keeper_fini() after a failure too.
 */
MUST_CHECK int index_keeper_init(struct index_keeper *keeper, struct index_worker_setup setup,
				 int epoll_fd, struct error *err);
void index_keeper_fini(struct index_keeper *keeper);

/* Never blocks. False if no reply is waiting. The caller closes *@fds. */
bool index_keeper_receive(struct index_keeper *keeper, struct index_reply *reply,
			  struct index_fds *fds);
/* Call it after the last reply. True if there is a new helper, which knows of no request. */
bool index_keeper_mend(struct index_keeper *keeper);
/* Call it whenever requests have been sent or answered. */
void index_keeper_expect(struct index_keeper *keeper, bool awaits_replies);
