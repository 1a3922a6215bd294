/* The C allocator's functions. What is not sampled costs a few instructions and a jump. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "preload/sampler.h"
#include "preload/symbols.h"

/* The block, then its size and flags, or its flags alone. */
typedef void jemalloc_free(void *, size_t, size_t);

static void first_free(void *block);

/* A thread's first allocation takes the slow path, which fills these in. */
static struct {
	void *(*malloc)(size_t);
	void *(*unknown_malloc)(size_t);
	void *(*calloc)(size_t, size_t);
	void *(*realloc)(void *, size_t);
	void *(*aligned_alloc)(size_t, size_t);
	void *(*memalign)(size_t, size_t);
	void *(*valloc)(size_t);
	void *(*pvalloc)(size_t);
	int (*posix_memalign)(void **, size_t, size_t);
	void (*free)(void *);
	jemalloc_free *sdallocx, *dallocx;
	bool found;
} next = { .free = first_free };

/* An allocator that we do not know may build even malloc on its other functions. */
static void *call_unknown_malloc(size_t size)
{
	sampler_thread.depth++;

	void *block = next.unknown_malloc(size);

	sampler_thread.depth--;
	return block;
}

static void find_malloc(void)
{
	static const char *const marks[] = { "__libc_start_main", "mallocx", "tc_malloc",
					     "mi_malloc" };
	struct symbol found = symbols_find_next("malloc");
	bool known = false;

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		known |= symbols_find_next(marks[i]).object == found.object;
	next.unknown_malloc = found.addr;
	next.malloc = known ? next.unknown_malloc : call_unknown_malloc;
}

static void find_next(void)
{
	if (likely(__atomic_load_n(&next.found, __ATOMIC_ACQUIRE)))
		return;
	find_malloc();
	next.sdallocx = symbols_find_next("sdallocx").addr;
	next.dallocx = symbols_find_next("dallocx").addr;
	next.calloc = symbols_find_next("calloc").addr;
	next.realloc = symbols_find_next("realloc").addr;
	next.aligned_alloc = symbols_find_next("aligned_alloc").addr;
	next.memalign = symbols_find_next("memalign").addr;
	next.valloc = symbols_find_next("valloc").addr;
	next.pvalloc = symbols_find_next("pvalloc").addr;
	next.posix_memalign = symbols_find_next("posix_memalign").addr;
	next.free = symbols_find_next("free").addr;
	__atomic_store_n(&next.found, true, __ATOMIC_RELEASE);
}

/* The search takes the loader's lock, which a child of fork could find held. So do it early. */
__attribute__((constructor)) static void find_next_early(void)
{
	find_next();
}

static void first_free(void *block)
{
	find_next();
	next.free(block);
}

static uint64_t decide(size_t size)
{
	find_next();
	return sampler_decide(size);
}

/* Many allocators build their other functions on malloc, and those calls come back to us. */
static inline uint64_t enter(size_t size)
{
	uint64_t mean = sampler_skips(size) ? 0 : decide(size);

	sampler_thread.depth++;
	return mean;
}

static inline void *leave(void *block, size_t size, uint64_t mean)
{
	sampler_thread.depth--;
	return likely(!mean) ? block : sampler_allocated(block, size, mean);
}

static __attribute__((noinline)) void *malloc_slowly(size_t size)
{
	uint64_t mean = decide(size);

	return sampler_allocated(next.malloc(size), size, mean);
}

EXPORT void *malloc(size_t size)
{
	return sampler_skips(size) ? next.malloc(size) : malloc_slowly(size);
}

static __attribute__((noinline)) void free_slowly(void *block)
{
	sampler_release(block, LIBRARY_FREEING);
	next.free(block);
}

EXPORT void free(void *ptr)
{
	if (likely(!sampler_may_know(ptr)))
		next.free(ptr);
	else
		free_slowly(ptr);
}

/* C23. Where the C library lacks these, nothing calls them. */
EXPORT void free_sized(void *block, size_t size);
EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

EXPORT void free_sized(void *block, size_t size)
{
	free(block);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	free(block);
}

/*
 * Programs that find these give them blocks from malloc, which would then look like leaks. mallocx
 * is not here, because its presence tells a program that it runs on jemalloc.
 */
static void free_by(jemalloc_free *at_start, const char *name, void *block, size_t second,
		    size_t third)
{
	jemalloc_free *function = at_start ? at_start : symbols_find_next(name).addr;

	if (!function) {
		free(block);
		return;
	}
	if (sampler_may_know(block))
		sampler_release(block, LIBRARY_FREEING);
	function(block, second, third);
}

EXPORT jemalloc_free sdallocx, dallocx;

void sdallocx(void *block, size_t size, size_t flags)
{
	free_by(next.sdallocx, "sdallocx", block, size, flags);
}

void dallocx(void *block, size_t flags, size_t unused)
{
	free_by(next.dallocx, "dallocx", block, flags, unused);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
	uint64_t mean = enter(nmemb * size);

	return leave(next.calloc(nmemb, size), nmemb * size, mean);
}

EXPORT void *realloc(void *ptr, size_t size)
{
	bool was_sampled = !likely(!sampler_may_know(ptr)) && sampler_release(ptr, LIBRARY_MOVING);
	uint64_t mean = enter(size);
	void *block = next.realloc(ptr, size);

	if (was_sampled && !block && size)
		sampler_not_moved(ptr);
	return leave(block, size, mean);
}

EXPORT void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
	size_t total;

	if (!__builtin_mul_overflow(nmemb, size, &total))
		return realloc(ptr, total);
	errno = ENOMEM;
	return NULL;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	uint64_t mean = enter(size);

	return leave(next.aligned_alloc(alignment, size), size, mean);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	uint64_t mean = enter(size);

	return leave(next.memalign(alignment, size), size, mean);
}

EXPORT void *valloc(size_t size)
{
	uint64_t mean = enter(size);

	return leave(next.valloc(size), size, mean);
}

EXPORT void *pvalloc(size_t size)
{
	uint64_t mean = enter(size);

	return leave(next.pvalloc ? next.pvalloc(size) : NULL, size, mean);
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	uint64_t mean = enter(size);
	int code = next.posix_memalign(memptr, alignment, size);

	leave(code == 0 ? *memptr : NULL, size, mean);
	return code;
}
