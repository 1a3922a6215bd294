/* Lists and watches one node's pods, on a thread of its own. It logs its own troubles. */
#pragma once

#include "base/error.h"
#include "discovery/pods.h"

struct pod_watch_options {
	const char *node;
	const char *url;	 /* NULL for the one that Kubernetes puts in the environment */
	const char *credentials; /* the directory with the files token and ca.crt */
};

struct pod_watch_stats {
	uint64_t lists, failures;
	uint64_t connected; /* 1 while the pods are up to date */
};

struct pod_watch;

/* Fails for a mistake in the settings, but not because the server is away. */
MUST_CHECK int pod_watch_start(const struct pod_watch_options *options, struct pod_watch **out,
			       struct error *err);
void pod_watch_free(struct pod_watch *watch); /* accepts NULL */

/* Readable when there is news. */
int pod_watch_fd(const struct pod_watch *watch);
/* Applies the news to @pods, and returns whether any of it matters, as pods_put() does. */
bool pod_watch_collect(struct pod_watch *watch, struct pods *pods);
struct pod_watch_stats pod_watch_get_stats(struct pod_watch *watch);
