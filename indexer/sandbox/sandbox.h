/*
 * Runs a function on hostile input, in a child with no privileges that can only compute and use
 * its descriptors. If the caller has other threads, the function must take no lock but malloc's.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define SANDBOX_MAX_MORE_FDS 4

struct sandbox_job {
	int (*run)(const struct sandbox_job *job, struct error *err);
	const void *arg; /* for run() */
	int in_fd, out_fd;
	const int *more_fds; /* negative ones are ignored */
	size_t nr_more_fds;  /* at most SANDBOX_MAX_MORE_FDS */
	uint32_t limit_ms;
	uint64_t memory_bytes; /* of new address space */
	uint64_t heap_bytes;   /* of that, how much may be writable; 0 for all */
	uint64_t mapped_bytes; /* how much of the files that it maps may stay resident; 0 for all */
	uint64_t output_bytes;
	/* Optional. Called, maybe often, while the child waits for input and uses no CPU. */
	void (*stalled)(void *ctx);
	void *ctx;
};

/*
 * Returns what the job did; or -ETIME, -ESTALE if its input shrank, or -ECANCELED if it crashed.
 * Does not wait for a child that will not die.
 */
MUST_CHECK int sandbox_run(const struct sandbox_job *job, struct error *err);

/* All zeroes is none. */
struct sandbox_child {
	pid_t pid;
	int report_fd;
};

/*
 * For a helper that is to be the child itself: runs @job, and exits. Writes a struct error, whose
 * code is 0 for success, to @report_fd, the pipe whose other end its parent keeps.
 */
__attribute__((noreturn)) void sandbox_become_child(const struct sandbox_job *job, pid_t parent,
						    int report_fd);
/* The parent's half. Returns as sandbox_run(), and reads only @job's limit_ms, stalled and ctx. */
MUST_CHECK int sandbox_finish(const struct sandbox_job *job, struct sandbox_child *child,
			      struct error *err);
/* In place of sandbox_finish(), or after it. */
void sandbox_kill(struct sandbox_child *child);

/* For a new child: closes every descriptor but @keep, and opens /dev/null as 0, 1 and 2. */
void sandbox_close_others(const int *keep, size_t count);
/* For a new child: drops every capability, and becomes nobody if it may. */
MUST_CHECK int sandbox_drop_privileges(struct error *err);
/* Optional, for a process whose descendants will start many: does once what each would repeat. */
void sandbox_prepare(void);
