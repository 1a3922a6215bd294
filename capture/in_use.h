/*
 * Since when every free of a process has been seen. A block from before then may have been freed
 * unseen, so it is not reported as in use.
 */
#pragma once

#include "process/processes.h"

#define IN_USE_UNKNOWN UINT64_MAX /* frees are being missed now */

/* 0 unless it was set. */
uint64_t in_use_since_ns(const struct process *process);
void in_use_set_since(struct process *process, uint64_t since_ns);
