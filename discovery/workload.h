/*
 * The name of what people deployed, which stays the same from one pod or run to the next. We may
 * read pods and nothing else, so it goes by the labels and names that controllers give them.
 */
#pragma once

#include "discovery/json.h"

/* @metadata is the pod's, and has a name. The caller frees the result. */
MUST_CHECK char *workload_of_pod(const json_t *metadata);
