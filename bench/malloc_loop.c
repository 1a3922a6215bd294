/*
 * malloc-loop SECONDS: mallocs and frees for that long. Writes the CPU nanoseconds a pair to
 * ./pairs, and to ./stalled the share of its CPU time that went to bursts of far slower pairs. That
 * share is what governed probes cost, without the noise of comparing two runs.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/compiler.h"

#define BATCH 20000
/* A probed pair takes over 100 times as long, and a busy neighbour makes one twice as slow. */
#define STALL_FACTOR 5

static bool write_number(const char *path, double number)
{
	FILE *out = fopen(path, "we");

	if (!out)
		return false;
	fprintf(out, "%f\n", number);
	return fclose(out) == 0;
}

static uint64_t time_batch(void)
{
	uint64_t start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);

	for (int i = 0; i < BATCH; i++)
		free(malloc(32 + (size_t)(i % 4) * 16));
	return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns;
}

int main(int argc, char **argv)
{
	uint64_t end_ns = clock_mono_ns() + (uint64_t)(strtod(argv[1], NULL) * NS_PER_SEC);
	static uint64_t batch_ns[1 << 20];
	uint64_t spent_ns = 0, stalled_ns = 0, least_ns = UINT64_MAX;
	size_t count = 0;

	do {
		batch_ns[count] = time_batch();
		least_ns = MIN(least_ns, batch_ns[count]);
	} while (++count < ARRAY_SIZE(batch_ns) && clock_mono_ns() < end_ns);
	for (size_t i = 0; i < count; i++) {
		spent_ns += batch_ns[i];
		stalled_ns += batch_ns[i] > STALL_FACTOR * least_ns ? batch_ns[i] - least_ns : 0;
	}
	return !write_number("pairs", (double)spent_ns / (double)(count * BATCH)) ||
	       !write_number("stalled", (double)stalled_ns / (double)spent_ns);
}
