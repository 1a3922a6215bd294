/*
 * steady MS WORK [GIB]: after a byte of input or its end, allocates for that much CPU time, or
 * until it has had GIB, with WORK turns of a loop for each block. Prints the bytes that each of its
 * two sites asked for.
 */
#include <limits.h>
#include <stdio.h>

#include "workload.h"

#ifdef JEMALLOC
#include <jemalloc/jemalloc.h>
#define RELEASE(block, size) sdallocx(block, size, 0)
#else
#define RELEASE(block, size) free(block)
#endif

static long work;

INLINE void allocate(size_t size)
{
	unsigned long state = 1;

	RELEASE(malloc(size), size);
	for (long i = 0; i < work; i++)
		__asm__ volatile("imul %0, %0" : "+r"(state));
}

FRAME void small(void)
{
	allocate(300);
}

FRAME void large(void)
{
	allocate(900);
}

int main(int argc, char **argv)
{
	long long rounds = 0, most_rounds = argc > 3 ? (atoll(argv[3]) << 30) / 1800 : LLONG_MAX;

	work = atol(argv[2]);
	say_ready();
	wait_for_input();
	for (double end = thread_cpu_ms() + atof(argv[1]);
	     thread_cpu_ms() < end && rounds < most_rounds;) {
		for (int i = 0; i < 1000; i++, rounds++) {
			for (int j = 0; j < 3; j++)
				small();
			large();
		}
	}
	dprintf(STDOUT_FILENO, "done %lld %lld\n", rounds * 3 * 300, rounds * 900);
	return 0;
}
