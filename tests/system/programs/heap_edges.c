/* The odd corners of the allocator's interface, each in a function of its own. */
#include <malloc.h>
#include <stdint.h>

#include "workload.h"

static volatile size_t too_much = SIZE_MAX / 2;
static void *volatile kept;

__attribute__((constructor)) FRAME void before_main(void)
{
	kept = malloc(11);
}

FRAME void *before_growing(void)
{
	return malloc(100);
}

FRAME void grows(void *block)
{
	kept = realloc(block, 1 << 20);
}

FRAME void *before_shrinking(void)
{
	return malloc(5000);
}

FRAME void shrinks_in_place(void *block)
{
	kept = realloc(block, 50);
}

FRAME void *before_failure(void)
{
	return malloc(200);
}

FRAME void fails(void *block)
{
	void *aligned = &aligned;

	if (malloc(too_much) || calloc(too_much, 4) || realloc(block, too_much) ||
	    posix_memalign(&aligned, 3, 100) == 0)
		exit(1);
}

FRAME void *before_realloc_to_zero(void)
{
	return malloc(300);
}

FRAME void reallocs_to_zero(void *block)
{
	kept = realloc(block, 0);
	free(NULL);
}

FRAME void whole_pages(void)
{
	kept = pvalloc(8192);
}

FRAME void over_four_gibibytes(void)
{
	free(malloc((1ul << 32) + 5));
}

int main(void)
{
	grows(before_growing());
	shrinks_in_place(before_shrinking());
	fails(before_failure());
	reallocs_to_zero(before_realloc_to_zero());
	whole_pages();
	over_four_gibibytes();
	return 0;
}
