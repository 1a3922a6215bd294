/* On a busy host, a helper that is late may only be short of CPU time. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether @pid, or its child, is running or waiting for a CPU. */
bool starvation_holds_up(pid_t pid);
