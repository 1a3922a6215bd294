/*
 * Uses an allocator's own functions, beside malloc: -DJEMALLOC, -DMIMALLOC or -DTCMALLOC. It starts
 * after a byte of input or its end, and waits for another before it exits.
 */
#include <stdio.h>

#include "workload.h"

#if defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
#define ALLOCATE(size) mallocx(size, 0)
#define RESIZE(block, size) rallocx(block, size, 0)
#define RELEASE(block) dallocx(block, 0)
#elif defined(MIMALLOC)
#include <mimalloc.h>
#define ALLOCATE(size) mi_zalloc_aligned(size, 64)
#define RESIZE(block, size) mi_recalloc(block, 2, (size) / 2)
#define RELEASE(block) mi_free(block)
#else
void *tc_malloc_skip_new_handler(size_t size);
void *tc_realloc(void *block, size_t size);
void tc_delete(void *block);
#define ALLOCATE(size) tc_malloc_skip_new_handler(size)
#define RESIZE(block, size) tc_realloc(block, size)
#define RELEASE(block) tc_delete(block)
#endif

#define BLOCKS 100

static void *blocks[BLOCKS];

FRAME void by_malloc(void)
{
	for (int i = 0; i < BLOCKS; i++)
		blocks[i] = malloc(1000);
}

FRAME void resized(void)
{
	for (int i = 0; i < BLOCKS; i++)
		blocks[i] = RESIZE(blocks[i], 30000);
}

FRAME void by_own(void)
{
	for (int i = 0; i < BLOCKS; i++)
		blocks[i] = ALLOCATE(200);
}

static void release_all(void)
{
	for (int i = 0; i < BLOCKS; i++)
		RELEASE(blocks[i]);
}

int main(void)
{
	say_ready();
	wait_for_input();
	by_malloc();
	resized();
	release_all();
	by_malloc();
	release_all();
	by_own();
	for (int i = 10; i < BLOCKS; i++)
		free(blocks[i]);
	dprintf(STDOUT_FILENO, "done\n");
	wait_for_input();
	return 0;
}
