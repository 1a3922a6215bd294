/*
 * Threads for calls that can block, so that the loop does not. A job that finds every thread busy
 * gets a new one, up to a limit, so one stuck call does not hold up the rest.
 */
#pragma once

#include "base/error.h"

struct workers;

/* Embed this in the job's own data. Both functions are called once. */
struct job {
	void (*run)(struct job *job);  /* on a worker; must touch nothing that the loop uses */
	void (*done)(struct job *job); /* in workers_collect(); frees the job */
	struct job *next;
};

MUST_CHECK int workers_new(unsigned int max_threads, struct workers **out, struct error *err);
/* Does not wait: unfinished jobs are abandoned, and their `done` never runs. Accepts NULL. */
void workers_free(struct workers *workers);

/*
 * Threads end when they have nothing to do. After this call, the next to start stays, with the
 * capabilities that the caller has then.
 */
void workers_keep_one(struct workers *workers);
/* False if no thread runs and none could be started: the job then waits for a later one's. */
bool workers_submit(struct workers *workers, struct job *job);
/* Readable when a job has finished. */
int workers_fd(const struct workers *workers);
void workers_collect(struct workers *workers);
/* Changes the most threads that there may be, as for a job that is stuck. */
void workers_widen(struct workers *workers, int change);
