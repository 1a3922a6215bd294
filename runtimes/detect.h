/* Which runtime a process has, told without an index, since one that is excluded gets none. */
#pragma once

#include <sys/types.h>

/* The name for the `runtime` label, or NULL if the process is gone. This can block. */
const char *runtime_detect(pid_t pid, const char *exe_path);
