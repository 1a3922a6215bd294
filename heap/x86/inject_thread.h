/*
 * Stopping one thread of another process, calling functions on it, and putting it back. After
 * every step the thread can find its own way back, so the caller may die at any moment. Blocks.
 */
#pragma once

#include <sys/user.h>

#include "heap/x86/inject_process.h"

struct inject_call {
	uint64_t function, args[3];
};

struct inject_thread {
	const struct inject_process *process;
	pid_t tid;
	bool stopped, borrowed;
	int signal; /* that was on its way to the thread when it stopped */

	/* As it was found. */
	struct user_regs_struct regs;
	struct bytes xstate;
	uint64_t blocked, xstate_addr;
	int saved_errno;

	uint64_t frame;		/* what a call returns into; the stack below it is free */
	int64_t syscall_result; /* of the last system call that a call made */
};

/*
 * -EAGAIN if it is worth trying again. After -ETIMEDOUT from any function here the caller must
 * exit, since only that lets go of a thread that is not stopped.
 */
MUST_CHECK int inject_thread_stop(struct inject_thread *thread,
				  const struct inject_process *process, pid_t tid,
				  struct error *err);
/* Puts it back as it was, and lets it go. Accepts one that is all zeroes, or that failed. */
void cleanup_inject_thread(struct inject_thread *thread);

/* Whether it was waiting in a system call, which it will go back to. */
bool inject_thread_was_waiting(const struct inject_thread *thread);
/* Whether it is in a restartable sequence, which the kernel could not abort after a call. */
bool inject_thread_is_in_rseq(const struct inject_thread *thread);

/* Saves its state, and puts @data on its stack, at *@data_addr. This comes before any call. */
MUST_CHECK int inject_thread_borrow(struct inject_thread *thread, const void *data, size_t size,
				    uint64_t *data_addr, struct error *err);
/* The function's own result is lost: the return through rt_sigreturn overwrites it. */
MUST_CHECK int inject_thread_call(struct inject_thread *thread, struct inject_call call,
				  struct error *err);
/* Has the thread make @call on its way back, should we die before `frame` is set back. */
MUST_CHECK int inject_thread_defer(struct inject_thread *thread, struct inject_call call,
				   struct error *err);
