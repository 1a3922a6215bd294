/* What the extensions of PHP, Ruby and Perl share. Each defines print_stack(). */
#pragma once

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../native_spin.h"

#define EXPORTED __attribute__((visibility("default"), noinline))

static void print_stack(void);

/* A runtime's backtrace allocates, and can crash on a frame that is half made. */
static void print_stack_in_child(int signal_number)
{
	/* Unlike fork(), this takes no lock, and sends no SIGCHLD for walker-check to pass on. */
	pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);

	if (child) {
		waitpid(child, NULL, __WALL);
		return;
	}

	sigset_t none;

	for (int i = 1; i < SIGRTMIN; i++)
		signal(i, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_DUMPABLE, 0);
	close(STDERR_FILENO);
	ualarm(30000, 0); /* it may need a lock that was held when the signal came */
	print_stack();
	dprintf(STDOUT_FILENO, "end\n");
	_exit(0);
}

/* As walker-check asks. */
static void await_stops(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = print_stack_in_child }, NULL);
	raise(SIGSTOP);
}

/* For timing a script's loop. */
static long cpu_ms(void)
{
	static __thread double last_ms, total_ms;

	return (long)(total_ms += cpu_step_ms(&last_ms));
}

EXPORTED void native_call(void (*callback)(void *), void *argument)
{
	callback(argument);
}

EXPORTED void *native_allocate_and_sleep(long ms)
{
	void *block = malloc(64 << 20);

	usleep(ms * 1000);
	return block;
}
