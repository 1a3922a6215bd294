/* Opening perf events. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"

/* A descriptor or a negative errno. Sets the size of @attr. */
MUST_CHECK int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu);
/* With PERF_FLAG_PID_CGROUP in @flags, @pid is the descriptor of a cgroup's directory. */
MUST_CHECK int perf_open_with(struct perf_event_attr *attr, pid_t pid, int cpu,
			      unsigned long flags);
/* Says in @err why one of those returned @code, and returns that. */
MUST_CHECK int perf_open_failed(int code, int cpu, struct error *err);
/* An event for everything that runs on @cpu, in *@fd. That is -1 if the CPU is offline. */
MUST_CHECK int perf_open_on_cpu(struct perf_event_attr *attr, int cpu, int *fd, struct error *err);
