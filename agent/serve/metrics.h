/* The counters in Prometheus's text format. Dashboards and alerts rely on these names. */
#pragma once

#include "agent/stats.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* What the daemon knows of itself beyond its counters. */
struct metrics_status {
	uint64_t start_unix_ns;
	uint64_t last_window_unix_ns; /* when it was ready; 0 before the first */
	uint64_t interval_ns, frequency_hz;
	bool reload_failed; /* the latest one */
};

/* Appends to @out. Reads this process's own figures from /proc. */
void metrics_render(const struct stats *stats, const struct metrics_status *status,
		    struct bytes *out);
