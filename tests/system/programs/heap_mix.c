/* heap_mix MIB: three functions each allocate that much, in blocks of very different sizes. */
#include "workload.h"

FRAME void small_freed(size_t total)
{
	for (size_t i = 0; i < total / 2048; i++)
		free(malloc(2048));
}

FRAME void medium_kept(size_t total)
{
	for (size_t i = 0; i < total / 16384; i++)
		if (!malloc(16384))
			exit(1);
}

FRAME void large_freed(size_t total)
{
	for (size_t i = 0; i < total >> 20; i++)
		free(malloc(1 << 20));
}

int main(int argc, char **argv)
{
	size_t total = (size_t)atoi(argv[1]) << 20;

	small_freed(total);
	medium_kept(total);
	large_freed(total);
	return 0;
}
