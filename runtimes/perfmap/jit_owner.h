/*
 * Opens the files in which a process names its generated code, as the process sees them, and only
 * if they are its own. These calls can block, but they ask nothing of a FUSE or network server.
 */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* Set the pid, tmp_fd to -1, and maybe born_unix_ns. */
struct jit_owner {
	pid_t pid;
	uint64_t born_unix_ns; /* a file last written before this is an earlier process's */
	int tmp_fd;	       /* its /tmp, which stays reachable after its mounts are gone */

	pid_t own_pid; /* in its own PID namespace */
	uid_t uid, euid;
	uint64_t start_ticks;
};

/* Looks at the process again. False, with nothing changed, if it has exited. */
bool jit_owner_refresh(struct jit_owner *owner);
/* These return a descriptor, or -1. */
MUST_CHECK int jit_owner_open_map(const struct jit_owner *owner);
/* The file that is mapped from @start to @end, if its name had @named_pid for the process's id. */
MUST_CHECK int jit_owner_open_dump(const struct jit_owner *owner, pid_t named_pid, uint64_t start,
				   uint64_t end);
