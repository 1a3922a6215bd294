/* The processes and cgroups that the settings name, checked against this host. */
#pragma once

#include "capture/cgroup.h"
#include "config/config.h"

struct watched_pid {
	pid_t pid;
	int fd; /* readable once it has exited; or a timer, at whose ticks we look */
	bool fd_is_timer;
};

struct targets {
	VEC(struct cgroup_dir) cgroups;
	VEC(struct watched_pid) pids;
};

/* Call targets_fini() whether or not this succeeds. */
MUST_CHECK int targets_init(struct targets *targets, const struct config *config,
			    struct error *err);
void targets_fini(struct targets *targets);
/* A descriptor that polls as readable when a --pid may have exited, or -1 once they all have. */
int targets_next_exit_fd(const struct targets *targets);

static inline void cleanup_targets(struct targets *targets)
{
	targets_fini(targets);
}
