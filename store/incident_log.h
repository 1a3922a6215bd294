/*
 * Writes incidents beside a store, for the daemon that has that store open. A crash loop costs one
 * directory: a death like a recent one only adds to that one's count. Calls block on the disk.
 */
#pragma once

#include "store/incident.h"
#include "store/store.h"

/*
 * Keeps and logs each of @incidents, once @store has the windows in which they happened. Returns
 * how many could not be kept.
 */
size_t incident_log_add(const char *state_dir, const struct store *store,
			struct incidents *incidents);
/* Removes those that are too old, or for which there is no room. */
void incident_log_prune(const char *state_dir, struct store_limits limits, uint64_t now_unix_ns);
