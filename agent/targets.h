/* The processes and cgroups that the settings name, checked against this host. */
#pragma once

#include "capture/cgroup.h"
#include "config/config.h"

struct targets {
	VEC(struct cgroup_dir) cgroups;
	VEC(int) pidfds; /* one for each --pid; readable once it has exited */
};

/* Call targets_fini() whether or not this succeeds. */
MUST_CHECK int targets_init(struct targets *targets, const struct config *config,
			    struct error *err);
void targets_fini(struct targets *targets);
/* A descriptor that polls as readable when the next --pid exits, or -1 once they all have. */
int targets_next_exit_fd(const struct targets *targets);

static inline void cleanup_targets(struct targets *targets)
{
	targets_fini(targets);
}
