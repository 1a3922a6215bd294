/* The last few seconds of a store, read again whenever the daemon adds a window. */
#pragma once

#include "report/dataset.h"

struct feed {
	const char *state_dir;
	uint64_t span_ns;
	struct dataset dataset;	    /* empty until there is a window; without idle waits */
	uint64_t end_ns, window_ns; /* the end and the length of the newest window */
	uint64_t changed_ns;	    /* the directory's time at the last read; 0 to read again */
};

/* Returns 1 if the dataset is new, or 0. An empty store is no failure. */
MUST_CHECK int feed_update(struct feed *feed, struct error *err);
/* Whether the newest window is so old that no daemon can be writing. */
bool feed_is_stale(const struct feed *feed);

static inline void cleanup_feed(struct feed *feed)
{
	dataset_fini(&feed->dataset);
}
