#include "heap/uprobe/closers.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define MAX_CLOSERS 32

struct close_job {
	struct job job;
	struct closers *closers;
	int link;
};

int closers_init(struct closers *closers, struct error *err)
{
	*closers = (struct closers){};
	return workers_new(MAX_CLOSERS, &closers->workers, err);
}

void closers_fini(struct closers *closers)
{
	if (closers->workers)
		workers_collect(closers->workers);
	workers_free(TAKE(closers->workers));
}

static void close_run(struct job *job)
{
	close(((struct close_job *)job)->link);
}

static void close_done(struct job *job)
{
	((struct close_job *)job)->closers->nr_busy--;
	free(job);
}

void closers_add(struct closers *closers, int link)
{
	struct close_job job = { { .run = close_run, .done = close_done }, closers, link };

	closers->nr_busy++;
	workers_submit(closers->workers, xmemdup(&job, sizeof(job)));
	workers_collect(closers->workers);
}

void closers_wait(struct closers *closers)
{
	while (closers->nr_busy &&
	       poll(&(struct pollfd){ workers_fd(closers->workers), POLLIN }, 1, 1000) > 0)
		workers_collect(closers->workers);
}
