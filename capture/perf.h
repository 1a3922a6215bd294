/* Opening perf events. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/error.h"

/* A descriptor or a negative errno. Sets the size of @attr. */
MUST_CHECK int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu);
/* An event for everything that runs on @cpu, in *@fd. That is -1 if the CPU is offline. */
MUST_CHECK int perf_open_on_cpu(struct perf_event_attr *attr, int cpu, int *fd, struct error *err);
