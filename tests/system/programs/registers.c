/*
 * Repeats a sum that lives in integer and vector registers until SIGUSR1, and fails if it varies.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "workload.h"

typedef double lanes __attribute__((vector_size(16)));

static volatile sig_atomic_t is_over;

static void end(int number)
{
	is_over = 1;
}

FRAME double sum(long turns)
{
	lanes a = { 1, 2 }, b = { 3, 4 }, c = { 5, 6 };
	unsigned long x = 1, y = 2;

	for (long i = 0; i < turns; i++) {
		a = a * 0.999999 + b;
		b = b * 0.5 + c;
		c += 1;
		x = x * 31 + y;
		y ^= x >> 7;
	}
	return a[0] + a[1] + (double)(x % 1000);
}

int main(void)
{
	double expected = sum(100000);

	signal(SIGUSR1, end);
	say_ready();
	*(volatile int *)&errno = EDOM;
	while (!is_over)
		if (sum(100000) != expected || *(volatile int *)&errno != EDOM)
			return 1;
	puts("intact");
	return 0;
}
