/*
 * Whether a thread's seccomp filters let it make the system calls of an injection. The filters are
 * only ever read. Each is run on each call with the arguments unknown, down every path that some
 * arguments could take.
 */
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include "base/error.h"

/* What a filter can do to a call. */
enum filter_outcome {
	FILTER_MAY_ALLOW = 1 << 0,
	FILTER_MAY_FAIL = 1 << 1, /* with an errno */
	FILTER_MAY_HARM = 1 << 2, /* kill, signal or hand over to a supervisor; or we cannot tell */
};

/* A mask of enum filter_outcome. */
unsigned int inject_filters_outcomes(const struct sock_filter *filter, size_t len,
				     long syscall_number);
/*
 * For a filtered thread that we have stopped by ptrace. Whether or not it succeeds, it says if the
 * thread may call restart_syscall, as the kernel has it do after a stop.
 */
MUST_CHECK int inject_filters_check(pid_t tid, bool *may_restart, struct error *err);
