/*
 * Gives each window the time of the threads that are still waiting at its end. A worker copies such
 * a thread's stack, once for each wait: the trace is kept for as long as the wait lasts.
 */
#pragma once

#include "base/workers.h"
#include "capture/source.h"

struct sleepers;

/* Starts timing waits. Borrows its arguments. */
MUST_CHECK int sleepers_start(struct source *source, const struct sink *sink,
			      struct workers *workers, struct sleepers **out, struct error *err);
/* Call it after workers_free(). Accepts NULL. */
void sleepers_free(struct sleepers *sleepers);
/* See waits_renew(). */
MUST_CHECK int sleepers_renew(struct sleepers *sleepers, struct error *err);
MUST_CHECK int sleepers_cover_cpus(struct sleepers *sleepers, struct error *err);

/* Call it just before the open window closes. Timing ends with the one that @is_last. */
void sleepers_scan(struct sleepers *sleepers, bool is_last);
/* Call it when a worker has finished, since a copy waits for its process to be judged. */
void sleepers_retry(struct sleepers *sleepers);
bool sleepers_are_copying(const struct sleepers *sleepers, const struct window *window);
/* Adds the oldest closed window's remaining sleepers to it, without their user stacks. */
void sleepers_flush(struct sleepers *sleepers, const struct window *window);
/* Call it once that window's tallies all have their traces. */
void sleepers_keep_traces(struct sleepers *sleepers, const struct window *window);
