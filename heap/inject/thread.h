/*
 * Stopping one thread of another process, calling functions on it, and putting it back. After
 * every step the thread can find its own way back, so the caller may die at any moment. Blocks.
 */
#pragma once

#include <sys/user.h>

#include "heap/inject/syscall.h"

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
	uint64_t pc, sp, pointer;
	struct inject_syscall call; /* that it is in, or will make again */
	bool was_waiting;	    /* in that call, which it will go back to */
	struct bytes vectors;
	uint64_t blocked, vectors_addr;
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
				  const struct inject_syscall *before, struct error *err);
/* Has it make its call anew, where the kernel would use restart_syscall. Then only let it go. */
void inject_thread_avoid_restart(struct inject_thread *thread);
/* Puts it back as it was, and lets it go. Accepts one that is all zeroes, or that failed. */
void cleanup_inject_thread(struct inject_thread *thread);

/* A set of registers, by its ELF note type. The first returns its size, or 0 on failure. */
size_t inject_thread_get(const struct inject_thread *thread, int set, void *out, size_t size);
bool inject_thread_set(const struct inject_thread *thread, int set, const void *data, size_t size);
/* Writes below *@sp, and moves that down. */
bool inject_thread_push(const struct inject_thread *thread, uint64_t *sp, const void *data,
			size_t size);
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
