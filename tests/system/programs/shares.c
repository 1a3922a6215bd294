/* shares MS: burns CPU 60:30:10 in three functions, and prints its CPU time in nanoseconds. */
#include <stdio.h>

#include "workload.h"

#define ROUNDS 20

FRAME void sixty(double ms)
{
	spin(0.6 * ms);
}

FRAME void thirty(double ms)
{
	spin(0.3 * ms);
}

FRAME void ten(double ms)
{
	spin(0.1 * ms);
}

int main(int argc, char **argv)
{
	double ms = atof(argv[1]) / ROUNDS;

	for (int i = 0; i < ROUNDS; i++) {
		sixty(ms);
		thirty(ms);
		ten(ms);
	}
	printf("%.0f\n", thread_cpu_ms() * 1e6);
	return 0;
}
