/*
 * scattered MS [MAPPINGS]: spends half of its CPU time in main, steady, and the rest in wander at
 * the end of paths that never repeat. First it maps its own file as code, MAPPINGS times.
 */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define DEPTH 400

static uint64_t state = 1;

INLINE void work(void)
{
	for (int i = 0; i < 100000; i++)
		__asm__ volatile("");
}

FRAME void steady(void)
{
	work();
}

FRAME void wander(void)
{
	work();
}

FRAME void left(int depth);
FRAME void right(int depth);

INLINE void turn(int depth)
{
	state = state * 6364136223846793005U + 1442695040888963407U;
	if (!depth)
		wander();
	else if (state >> 63)
		left(depth - 1);
	else
		right(depth - 1);
}

FRAME void left(int depth)
{
	turn(depth);
}

FRAME void right(int depth)
{
	turn(depth);
}

int main(int argc, char **argv)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	for (int i = argc > 2 ? atoi(argv[2]) : 0; i > 0; i--)
		if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
			return 1;
	say_ready();
	for (double end = thread_cpu_ms() + atoi(argv[1]); thread_cpu_ms() < end;) {
		double start = thread_cpu_ms();

		for (int i = 0; i < 20; i++)
			left(DEPTH);
		for (double until = 2 * thread_cpu_ms() - start; thread_cpu_ms() < until;)
			steady();
	}
	return 0;
}
