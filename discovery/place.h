/* What a cgroup's path says of the processes in it. A layout that we do not know says nothing. */
#pragma once

#include "base/compiler.h"

#define CONTAINER_ID_LEN 64
#define POD_UID_LEN 36

/* A field that is unknown is empty. */
struct place {
	char container_id[CONTAINER_ID_LEN + 1];
	char pod_uid[POD_UID_LEN + 1]; /* or a static pod's hash */
	char unit[256];		       /* not a container's own scope */
	uint32_t uid;		       /* whose slice it is under; 0 for the system's */
};

struct place place_of_path(const char *path);
/*
 * The line of @text, from /proc/PID/cgroup, that says most. It cuts @text up, and points into it.
 */
const char *place_best_path(char *text);
bool place_is_known(const struct place *place);
/* The unit without what differs at each start, such as a session's number. The caller frees it. */
MUST_CHECK char *place_stable_unit(const struct place *place);
/* "nginx" for nginx.service; NULL for a unit that is no program's own. The caller frees it. */
MUST_CHECK char *place_service(const struct place *place);
