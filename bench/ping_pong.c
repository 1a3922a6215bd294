/*
 * ping-pong ROUNDS SPINS: two threads on one CPU hand a byte back and forth, with SPINS turns of a
 * loop before each pass. Prints the nanoseconds of CPU time for a pass, and the switches for one.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"

static int there[2], back[2];
static long spins;

static void work_and_pass(int to, int from)
{
	static _Thread_local uint64_t state = 1;

	for (long i = 0; i < spins; i++)
		state = state * state + 1;

	char byte = (char)state;

	if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
		exit(1);
}

static void *answer(void *unused)
{
	char first;

	if (read(there[0], &first, 1) != 1)
		exit(1);
	for (;;)
		work_and_pass(back[1], there[0]);
	return unused;
}

static uint64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return timespec_to_ns(now);
}

int main(int argc, char **argv)
{
	cpu_set_t one = {};
	pthread_t thread;
	long rounds = argc == 3 ? atol(argv[1]) : 0;

	CPU_SET(sched_getcpu(), &one);
	if (!rounds || sched_setaffinity(0, sizeof(one), &one) || pipe(there) || pipe(back))
		return 2;
	spins = atol(argv[2]);
	pthread_create(&thread, NULL, answer, NULL);

	uint64_t start_ns = cpu_ns();

	for (long i = 0; i < rounds; i++)
		work_and_pass(there[1], back[0]);

	double passes = 2.0 * (double)rounds, spent_ns = (double)(cpu_ns() - start_ns);
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	printf("%.1f %.3f\n", spent_ns / passes,
	       (double)(usage.ru_nvcsw + usage.ru_nivcsw) / passes);
	return 0;
}
