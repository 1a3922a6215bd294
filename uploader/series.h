/* Divides a profile into the series that a server files it under, with labels that it will take. */
#pragma once

#include "profile/labels.h"
#include "profile/profile.h"

/* Of one kind, in one window. The samples of any more go into one further series. */
#define SERIES_MAX_COUNT 2000
#define SERIES_OVERFLOW_SERVICE "other"
/* A label of this name is taken for service_name. */
#define SERIES_OTEL_SERVICE "service.name"

struct series_rules {
	size_t max_labels;     /* besides service_name. The last ones are left out. */
	const char *forbidden; /* in values, as control characters always are; or NULL */
	/* Optional. The server's name for the label @key. With this, keys may hold dots. */
	const char *(*rename)(const char *key, bool in_pod);
	bool keeps_spans;  /* span_id stays on its samples */
	bool keeps_traces; /* so does trace_id, of which most Pyroscopes would make series */
};

struct series {
	struct labels labels;
	struct profile *profile; /* normal, and with no labels on its samples but links */
};

struct series_list {
	struct series *items;
	size_t len, cap;
};

/*
 * Fills the empty @out with one series for each set of labels that samples have, apart from those
 * of processes and threads. Sets that are equal once cleaned are one. @labels may be NULL, and win.
 */
void series_divide(const struct profile *profile, const struct labels *labels,
		   const struct series_rules *rules, struct series_list *out);
void series_list_fini(struct series_list *list);

static inline void cleanup_series_list(struct series_list *list)
{
	series_list_fini(list);
}
