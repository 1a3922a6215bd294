/* The person behind sudo. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

struct invoker {
	bool via_sudo; /* we are root, and they are not */
	uid_t uid;
	gid_t gid;
};

struct invoker invoker_find(void);
/* Takes on their ids, groups and home, for good. 0 or a negative errno. */
MUST_CHECK int invoker_become(const struct invoker *invoker);
