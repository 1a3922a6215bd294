/*
 * bursts COUNT: each burst makes 20,000 allocations in one function and 80,000 in another, which
 * leaks and fills one block in ten. A pause comes before each.
 */
#include <string.h>

#include "workload.h"

static void *volatile kept;

FRAME void first(void)
{
	for (int i = 0; i < 20000; i++)
		free(malloc(1008));
}

FRAME void second(void)
{
	for (int i = 0; i < 80000; i++) {
		kept = memset(malloc(1008), 1, 1008);
		if (i % 10)
			free(kept);
	}
}

int main(int argc, char **argv)
{
	say_ready();
	wait_for_input();
	for (long i = atol(argv[1]); i > 0; i--) {
		usleep(100000);
		first();
		second();
	}
	if (write(STDOUT_FILENO, "done\n", 5) != 5)
		return 1;
	wait_for_input();
	return 0;
}
