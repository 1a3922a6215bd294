/*
 * Kernel bugs that a profiler can set off, and whether this kernel has them. Distributions backport
 * both the bugs and their fixes, so a version number decides only where nothing can be tried.
 */
#pragma once

#include "base/error.h"

/* The fields of uname(2), and Ubuntu's /proc/version_signature or "". */
struct kernel_names {
	const char *release, *version, *signature;
};

/* Whether reading user memory from a sampling interrupt can deadlock the kernel of these names. */
bool hazard_can_freeze(const struct kernel_names *names);
/* Fails, with the remedy, if it can deadlock this one. */
MUST_CHECK int hazard_check_freeze(struct error *err);
/* Whether a return probe can get a process killed by its own seccomp filter. */
bool hazard_return_probes_can_kill(void);
