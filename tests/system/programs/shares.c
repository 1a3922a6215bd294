/* shares MS: burns CPU 60:30:10 in three functions, and prints its CPU time in nanoseconds. */
#include <stdio.h>

#include "workload.h"

#define ROUNDS 20

static double stalled_ms;

INLINE void work(double ms)
{
	double start_ms = thread_cpu_ms();

	spin(ms);
	if (thread_cpu_ms() - start_ms > ms + MAX_STEP_MS)
		stalled_ms += thread_cpu_ms() - start_ms - ms;
}

FRAME void sixty(double ms)
{
	work(0.6 * ms);
}

FRAME void thirty(double ms)
{
	work(0.3 * ms);
}

FRAME void ten(double ms)
{
	work(0.1 * ms);
}

int main(int argc, char **argv)
{
	double ms = atof(argv[1]) / ROUNDS;

	for (int i = 0; i < ROUNDS; i++) {
		sixty(ms);
		thirty(ms);
		ten(ms);
	}
	printf("%.0f\n", (thread_cpu_ms() - stalled_ms) * 1e6);
	return 0;
}
