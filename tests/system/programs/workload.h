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

/* Burns CPU in its caller's own frame. */
INLINE void spin(double ms)
{
	for (double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)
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
