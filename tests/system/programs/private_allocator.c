/*
 * An allocator that is linked in under its own names, with only the entry points that a Rust
 * program's linker keeps. -DJEMALLOC or -DMIMALLOC picks them. As a plugin it has plugin_run().
 */
#include "workload.h"

#ifdef JEMALLOC
#define ALLOCATE _rjem_malloc
#define RELEASE _rjem_sdallocx
#else
#define ALLOCATE mi_malloc_aligned
#define RELEASE mi_free
#endif
#define HIDDEN __attribute__((visibility("hidden")))

static char arena[1 << 20];
static size_t used;
static void *volatile kept;

HIDDEN FRAME void *ALLOCATE(size_t size)
{
	used += size;
	return arena + used - size;
}

HIDDEN FRAME void RELEASE(void *block)
{
	kept = block;
}

FRAME void plugin_run(void)
{
	for (int i = 0; i < 100; i++) {
		kept = ALLOCATE(2000);
		RELEASE(ALLOCATE(16));
	}
}

int main(void)
{
	plugin_run();
	return 0;
}
