/*
 * One process's redirection, from the loop's side. Each change is made by a child process, which
 * inherits the indexes and finishes its work even if the agent is killed.
 */
#pragma once

#include "process/processes.h"

struct injection;

MUST_CHECK struct injection *injection_new(pid_t pid);
/* For a forked child of a process that has been injected. It needs only undoing. */
MUST_CHECK struct injection *injection_inherit(pid_t pid);
/* Starts it, once the files of @process are indexed. True while there is more to do. */
bool injection_run(struct injection *injection, const struct process *process);
/* True once it has worked, or failed and told the user why. */
bool injection_is_over(const struct injection *injection);
bool injection_failed(const struct injection *injection);

/* Starts undoing it. */
void injection_leave(struct injection *injection, const struct process *process);
/* Waits until @deadline_ns at most for that. */
void injection_free(struct injection *injection, uint64_t deadline_ns);
