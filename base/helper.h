/*
 * Helper processes. Each is this same program, executed anew under the helper's name. So it can be
 * started at any time, from a process that has threads, and it holds none of that process's
 * memory: no credential, and no copy of a profiled program's stack.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

#define HELPER_MAX_FDS 4

struct helper_launch {
	const char *name;
	const void *settings; /* copied to the helper, so it can hold no pointer */
	size_t settings_size;
	int fds[HELPER_MAX_FDS]; /* borrowed; negative ones are left out */
	size_t nr_fds;
	/* The helper gets only the variables that start with one of these, in any case. Or NULL. */
	const char *const *variables;
};

/* What the helper gets. */
struct helper_start {
	pid_t parent;
	struct bytes settings;
	int fds[HELPER_MAX_FDS];
};

/* The helper leads a process group, out of a terminal's reach, and dies with the calling thread. */
MUST_CHECK int helper_launch(const struct helper_launch *launch, pid_t *pid, struct error *err);
/* For the start of main(): false unless this process was launched as the helper @name. */
bool helper_begin(char **argv, const char *name, struct helper_start *out);
/* For a new child: be killed when @parent ends, even if it already has. */
void helper_die_with(pid_t parent);
