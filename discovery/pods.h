/* This node's pods, and those that have lately gone, whose samples may still be on their way. */
#pragma once

#include "base/map.h"
#include "discovery/pod.h"

#define PODS_MAX 4096

/* All zeroes is an empty one. */
struct pods {
	struct map by_uid;
	uint64_t listing; /* how many lists have begun */
};

/* Takes over @pod. Returns whether a process may now be judged or named otherwise. */
bool pods_put(struct pods *pods, struct pod *pod);
/* The pods that are not put between these two have gone. */
void pods_begin_list(struct pods *pods);
void pods_end_list(struct pods *pods);
/* Call it once a window. A pod that has gone is forgotten at the third call. */
void pods_sweep(struct pods *pods);
/* By its uid, or failing that by a container's id. Either may be empty. */
const struct pod *pods_find(const struct pods *pods, const char *uid, const char *container_id);
bool pods_any(const struct pods *pods, bool (*test)(const struct pod *pod, const void *ctx),
	      const void *ctx);
void pods_fini(struct pods *pods);
