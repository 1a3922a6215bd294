/*
 * timer_job PERIOD_US WORK_US OFFSET_US TIMES: works briefly at fixed moments of the clock, as a
 * heartbeat does. Prints its CPU time in nanoseconds.
 */
#include <stdio.h>

#include "workload.h"

static long long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

int main(int argc, char **argv)
{
	long long period = atoll(argv[1]), due = now_us() / period * period + atoll(argv[3]);

	for (int left = atoi(argv[4]); left > 0; left--) {
		due += period;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ due / 1000000, due % 1000000 * 1000 }, NULL);
		for (double end = thread_cpu_ms() + atof(argv[2]) / 1000; thread_cpu_ms() < end;)
			;
	}
	printf("%.0f\n", thread_cpu_ms() * 1e6);
	return 0;
}
