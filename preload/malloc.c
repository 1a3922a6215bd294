#include "preload/malloc.h"

#include <stdlib.h>

#include "preload/sampler.h"
#include "preload/symbols.h"

static void *first_malloc(size_t size);
static void *first_calloc(size_t count, size_t size);
static void *first_realloc(void *block, size_t size);
static void *first_aligned_alloc(size_t alignment, size_t size);
static void first_free(void *block);

static struct {
	void *(*malloc)(size_t);
	void *(*real_malloc)(size_t);
	void *(*calloc)(size_t, size_t);
	void *(*realloc)(void *, size_t);
	void *(*aligned_alloc)(size_t, size_t);
	void (*free)(void *);
	bool found;
} next = { first_malloc, NULL, first_calloc, first_realloc, first_aligned_alloc, first_free };

/* An allocator may build even malloc on its other functions, whose hooks must not count again. */
static void *call_nesting_malloc(size_t size)
{
	sampler_thread.depth++;

	void *block = next.real_malloc(size);

	sampler_thread.depth--;
	return block;
}

static void find_next(void)
{
	static const char *const never_nest[] = { "__libc_start_main", "mallocx", "tc_malloc" };

	if (__atomic_load_n(&next.found, __ATOMIC_ACQUIRE))
		return;

	struct dynamic_symbol found = symbols_find_next("malloc");
	bool nests = true;

	for (size_t i = 0; i < ARRAY_SIZE(never_nest); i++)
		nests &= symbols_find_next(never_nest[i]).object != found.object;
	next.real_malloc = found.addr;
	next.malloc = nests ? call_nesting_malloc : next.real_malloc;
	next.calloc = symbols_find_next("calloc").addr;
	next.realloc = symbols_find_next("realloc").addr;
	next.aligned_alloc = symbols_find_next("aligned_alloc").addr;
	next.free = symbols_find_next("free").addr;
	__atomic_store_n(&next.found, true, __ATOMIC_RELEASE);
}

static void *first_malloc(size_t size)
{
	find_next();
	return next.malloc(size);
}

static void *first_calloc(size_t count, size_t size)
{
	find_next();
	return next.calloc(count, size);
}

static void *first_realloc(void *block, size_t size)
{
	find_next();
	return next.realloc(block, size);
}

static void *first_aligned_alloc(size_t alignment, size_t size)
{
	find_next();
	return next.aligned_alloc(alignment, size);
}

static void first_free(void *block)
{
	find_next();
	next.free(block);
}

static __attribute__((noinline)) void *malloc_slowly(size_t size)
{
	uint64_t mean = sampler_decide(size);

	return sampler_allocated(next.malloc(size), size, mean);
}

static void *own_malloc(size_t size)
{
	return sampler_skips(size) ? next.malloc(size) : malloc_slowly(size);
}

static __attribute__((noinline)) void free_slowly(void *block)
{
	sampler_release(block, LIBRARY_FREEING);
	next.free(block);
}

static void own_free(void *block)
{
	if (likely(!sampler_may_know(block)))
		next.free(block);
	else
		free_slowly(block);
}

static void *own_calloc(size_t count, size_t size)
{
	uint64_t mean = sampler_enter(count * size);

	return sampler_leave(next.calloc(count, size), count * size, mean);
}

static void *own_realloc(void *old, size_t size)
{
	bool moves = sampler_may_move(old);
	uint64_t mean = sampler_enter(size);
	void *block = next.realloc(old, size);

	if (moves && !block && size)
		sampler_not_moved(old);
	return sampler_leave(block, size, mean);
}

/* musl's own always fails in a process that has replaced malloc and not aligned_alloc. */
static void *own_aligned_alloc(size_t alignment, size_t size)
{
	uint64_t mean = sampler_enter(size);

	return sampler_leave(next.aligned_alloc(alignment, size), size, mean);
}

/* The address of an exported name would be that of its first definition, which may not be ours. */
EXPORT typeof(malloc) malloc __attribute__((alias("own_malloc")));
EXPORT typeof(calloc) calloc __attribute__((alias("own_calloc")));
EXPORT typeof(realloc) realloc __attribute__((alias("own_realloc")));
EXPORT typeof(aligned_alloc) aligned_alloc __attribute__((alias("own_aligned_alloc")));
EXPORT typeof(free) free __attribute__((alias("own_free")));

uintptr_t malloc_hook_for(uintptr_t original)
{
	find_next();
	if (original == (uintptr_t)next.real_malloc)
		return (uintptr_t)own_malloc;
	if (original == (uintptr_t)next.calloc)
		return (uintptr_t)own_calloc;
	if (original == (uintptr_t)next.realloc)
		return (uintptr_t)own_realloc;
	if (original == (uintptr_t)next.aligned_alloc)
		return (uintptr_t)own_aligned_alloc;
	return original == (uintptr_t)next.free ? (uintptr_t)own_free : 0;
}
