/*
 * Signal frames on a borrowed thread's stack. A call that returns into one goes through
 * rt_sigreturn, so the kernel puts the thread back whether or not its tracer is still alive.
 */
#pragma once

#include <sys/user.h>

#include "heap/x86/inject_process.h"

/* Each of these writes below *@sp and moves it down. They return false if the write fails. */

bool inject_frame_push_data(const struct inject_process *process, uint64_t *sp, const void *data,
			    size_t size);
/* @xstate is as ptrace gives it. */
bool inject_frame_push_xstate(const struct inject_process *process, uint64_t *sp,
			      const struct bytes *xstate);
/*
 * Leaves *@sp as a function expects to find it. That function's return gives the thread @regs, the
 * signal mask @blocked, and the state that was pushed at @xstate_addr.
 */
bool inject_frame_push(const struct inject_process *process, uint64_t *sp,
		       const struct user_regs_struct *regs, uint64_t blocked, uint64_t xstate_addr);
