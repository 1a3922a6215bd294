/*
 * Tells whether a file may have been overwritten, deleted or unmounted since a worker read it.
 * Workers add one-shot inotify watches to the descriptor that they inherit, and report their
 * numbers, which the kernel does not reuse.
 */
#pragma once

#include "base/map.h"

struct watches {
	int fd;		  /* -1 without inotify */
	struct map users; /* from each intact watch to how many hold it */
	struct map early; /* those that fired while a report of them could be on its way */
	bool overflowed;  /* the same, but we do not know which */
};

void watches_init(struct watches *watches);
void watches_fini(struct watches *watches);
/* Reads the events so far. @reports_due says whether any worker has yet to report. */
void watches_update(struct watches *watches, bool reports_due);
/* Both accept 0, and a watch that has fired. */
void watches_hold(struct watches *watches, int watch);
void watches_release(struct watches *watches, int watch);
bool watches_intact(const struct watches *watches, int watch);
