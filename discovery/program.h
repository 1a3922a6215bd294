/* What /proc tells of a process that can label or select it. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* A string that is unknown is NULL. */
struct program {
	char *exe_path, *comm;
	char *cgroup_path; /* as our cgroup namespace shows it */
	const char *runtime;
	char *service, *version; /* from OpenTelemetry's variables */
};

/* This can block. Of the environment, nothing but those two values is kept. */
void program_describe(struct program *program, pid_t pid);
/* @environment is @len bytes of variables that each end with a NUL, and then another NUL. */
void program_read_environment(struct program *program, const char *environment, size_t len);
void program_fini(struct program *program);
