/* What the workloads share. They run for an amount of CPU time, so load does not change them. */
#pragma once

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its name and its frame. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define INLINE static inline __attribute__((always_inline))

INLINE double thread_cpu_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/*
 * The CPU time since *@last_ms, which it moves on. A virtual CPU can stand still while the thread's
 * clock runs, and nothing can sample that time, so no step counts for more than a few samples.
 */
#define MAX_STEP_MS 10
INLINE double cpu_step_ms(double *last_ms)
{
	double step_ms = thread_cpu_ms() - *last_ms;

	*last_ms += step_ms;
	return step_ms < MAX_STEP_MS ? step_ms : MAX_STEP_MS;
}

/* Repeats a statement that takes less than MAX_STEP_MS. */
#define FOR_CPU_MS(ms)                                         \
	for (double left_ms = (ms), last_ms = thread_cpu_ms(); \
	     (left_ms -= cpu_step_ms(&last_ms)) > 0;)

/* Burns CPU in its caller's own frame. */
INLINE void spin(double ms)
{
	FOR_CPU_MS(ms)
		for (int i = 0; i < 500000; i++)
			__asm__ volatile("");
}

/* Not stdio, which would allocate. */
INLINE void say_ready(void)
{
	if (write(STDOUT_FILENO, "ready\n", 6) != 6)
		exit(1);
}

INLINE void wait_for_input(void)
{
	char byte;

	if (read(STDIN_FILENO, &byte, 1) < 0)
		exit(1);
}
