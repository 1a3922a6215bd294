/* Divides a profile into the series that a server files it under, with labels that it will take. */
#pragma once

#include "profile/labels.h"
#include "profile/profile.h"

#define SERIES_MAX_KEY_BYTES 1024
#define SERIES_MAX_VALUE_BYTES 2048

struct series_rules {
	size_t max_labels;     /* besides service_name. The last ones are left out. */
	const char *forbidden; /* in values, as control characters always are; or NULL */
};

struct series {
	struct labels labels;
	struct profile *profile; /* normal, without the labels of processes and threads */
};

struct series_list {
	struct series *items;
	size_t len, cap;
};

/*
 * Fills the empty @out with one series for each service, as protocol_encode() describes. Services
 * whose names are equal once cleaned are one series. @labels may be NULL.
 */
void series_divide(const struct profile *profile, const struct labels *labels,
		   const struct series_rules *rules, struct series_list *out);
void series_list_fini(struct series_list *list);

static inline void cleanup_series_list(struct series_list *list)
{
	series_list_fini(list);
}
