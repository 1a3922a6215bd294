/*
 * Usage: deep-stack SECONDS. Spins for that much CPU time, 30 frames deep: 26 functions of its
 * own, main, and three of glibc's start-up code.
 */
#include <stdlib.h>
#include <time.h>

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static __attribute__((noinline)) void level_26(double seconds)
{
	while (cpu_seconds() < seconds)
		for (volatile int i = 0; i < 1000000; i++)
			;
}

/* Frames of 64 to 256 bytes, so that a walk crosses about 4 KiB of stack. */
#define LEVEL(n, next)                                                  \
	static __attribute__((noinline)) void level_##n(double seconds) \
	{                                                               \
		volatile double locals[6 + (n)];                        \
                                                                        \
		locals[0] = seconds;                                    \
		level_##next(locals[0]);                                \
	}

/* clang-format off */
LEVEL(25, 26) LEVEL(24, 25) LEVEL(23, 24) LEVEL(22, 23) LEVEL(21, 22)
LEVEL(20, 21) LEVEL(19, 20) LEVEL(18, 19) LEVEL(17, 18) LEVEL(16, 17)
LEVEL(15, 16) LEVEL(14, 15) LEVEL(13, 14) LEVEL(12, 13) LEVEL(11, 12)
LEVEL(10, 11) LEVEL(9, 10) LEVEL(8, 9) LEVEL(7, 8) LEVEL(6, 7)
LEVEL(5, 6) LEVEL(4, 5) LEVEL(3, 4) LEVEL(2, 3) LEVEL(1, 2)

int main(int argc, char **argv)
/* clang-format on */
{
	if (argc != 2)
		return 2;
	level_1(strtod(argv[1], NULL));
	return 0;
}
