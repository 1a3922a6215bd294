/* malloc-loop SECONDS: mallocs and frees for that long, and writes the ns a pair to ./pairs. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

#define BATCH 1000

int main(int argc, char **argv)
{
	uint64_t start_ns = clock_mono_ns(), spent_ns = 0, pairs = 0;
	uint64_t limit_ns = (uint64_t)(strtod(argv[1], NULL) * NS_PER_SEC);

	for (; spent_ns < limit_ns || !pairs; spent_ns = clock_mono_ns() - start_ns)
		for (int i = 0; i < BATCH; i++, pairs++)
			free(malloc(32 + (size_t)(i % 4) * 16));

	FILE *out = fopen("pairs", "we");

	if (!out)
		return 1;
	fprintf(out, "%f\n", (double)spent_ns / (double)pairs);
	return fclose(out) != 0;
}
