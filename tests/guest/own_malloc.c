/* An allocator that smolder does not know, and whose functions call each other. */
#include <stddef.h>

static _Alignas(64) char arena[1 << 20];
static volatile size_t used, calls;

__attribute__((noinline)) void *malloc(size_t size)
{
	return arena + __atomic_fetch_add(&used, (size + 63) & ~(size_t)63, __ATOMIC_RELAXED);
}

void *calloc(size_t count, size_t size)
{
	void *block = malloc(count * size);

	calls++;
	return block;
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return malloc(size);
}

void free(void *block)
{
	calls++;
}
