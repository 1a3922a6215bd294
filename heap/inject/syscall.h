/* The system call that a thread is blocked in, and what it would cost to stop the thread there. */
#pragma once

#include "heap/inject/process.h"

struct inject_syscall {
	long number; /* -1 for none */
	uint64_t args[6], sp, pc;
};

/* Least first. */
enum inject_cost {
	INJECT_COST_NONE,    /* the kernel resumes its wait */
	INJECT_COST_DELAY,   /* it is running */
	INJECT_COST_TIMEOUT, /* its timeout starts again */
	INJECT_COST_HARM,    /* its call could return with part of the work done */
};

struct inject_syscall inject_syscall_of(const struct inject_process *process, pid_t tid);
enum inject_cost inject_syscall_cost(const struct inject_syscall *call);
