/*
 * Preloaded, it times the program named by STOPWATCH_PROGRAM from its first constructor to its last
 * destructor, and writes the CPU seconds to ./stopwatch. That leaves out a profiler's own start and
 * end, and time spent waiting for a CPU.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

static uint64_t start_ns;

__attribute__((constructor)) static void start(void)
{
	start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
}

__attribute__((destructor)) static void stop(void)
{
	const char *wanted = getenv("STOPWATCH_PROGRAM");
	double seconds = (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / NS_PER_SEC;
	FILE *out = wanted && strcmp(wanted, program_invocation_short_name) == 0 ?
			    fopen("stopwatch", "we") :
			    NULL;

	if (out) {
		fprintf(out, "%f\n", seconds);
		fclose(out);
	}
}
