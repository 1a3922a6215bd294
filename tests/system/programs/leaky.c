/*
 * leaky SECONDS PAIRS_A_SECOND: after a byte of input or its end, churns 256-byte blocks at that
 * pace, and leaks 4 KiB for every hundred of them. Then it prints the bytes that it churned and
 * leaked, and waits for input again.
 */
#include <stdio.h>

#include "workload.h"

#define BATCH 100

static void *volatile kept;

FRAME void churn(void)
{
	for (int i = 0; i < BATCH; i++)
		free(malloc(256));
}

FRAME void leak(void)
{
	kept = malloc(4096);
}

int main(int argc, char **argv)
{
	long long rate = atoll(argv[2]),
		  batches = (long long)(atof(argv[1]) * (double)rate) / BATCH;
	struct timespec start;

	say_ready();
	wait_for_input();
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long long done = 0; done < batches; done++) {
		long long ns = start.tv_nsec + done * BATCH * 1000000000 / rate;

		if (done % (rate / 100000 + 1) == 0)
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
					&(struct timespec){ start.tv_sec + ns / 1000000000,
							    ns % 1000000000 },
					NULL);
		churn();
		leak();
	}
	dprintf(STDOUT_FILENO, "done %lld %lld\n", batches * BATCH * 256, batches * 4096);
	wait_for_input();
	return 0;
}
