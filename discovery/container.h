/* What a container's runtime has written about it. We read its files, and use no socket. */
#pragma once

#include "discovery/place.h"

/* A string that is unknown is NULL. */
struct container {
	char *name, *image;
	char *workload; /* its Compose or Swarm service, or its ECS task's family */
	char *namespace, *pod;
};

/* Looks under @root, the host's root directory, for the one in @place. This can block. */
void container_describe(struct container *container, const char *root, const struct place *place);
void container_fini(struct container *container);
