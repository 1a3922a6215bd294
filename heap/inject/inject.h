/*
 * Loading the sampling library into a running process and redirecting its allocator to it, and
 * undoing the redirection. This blocks and uses ptrace, so it belongs in a process of its own.
 */
#pragma once

#include "process/space.h"

struct inject_request {
	pid_t pid;
	bool redirect;		   /* false to undo it */
	const struct space *space; /* with its files indexed */
	const char *library;	   /* our copy, or NULL */
	uint64_t patience_ns;	   /* for a thread to come to a safe place */
};

/* Does nothing to a process that preloaded the library. An error names a remedy. */
MUST_CHECK int inject_run(const struct inject_request *request, struct error *err);
