/*
 * Which of a process's allocators the library covers, so that uprobes take just the others. It
 * hooks libc and the shared libraries ahead of libc that define malloc (preload/redirect.c).
 */
#pragma once

#include "process/processes.h"

bool coverage_is_program(const struct process *process, const struct mapping *mapping);
/* For a process that has the library. A file that is not indexed yet counts as not covered. */
bool coverage_by_library(const struct process *process, const struct mapping *mapping);
