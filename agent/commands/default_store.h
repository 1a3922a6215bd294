/* Where the commands that read a store find it. */
#pragma once

#include "config/query.h"

/* --state-dir, or else the daemon's. The caller frees it. */
MUST_CHECK char *default_store_path(const struct query *query);
/* Appends that path to @paths. Fails if nothing is there. */
MUST_CHECK int default_store_add(const struct query *query, struct strings *paths,
				 struct error *err);
