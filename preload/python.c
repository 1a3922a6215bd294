#include "preload/python.h"

#include "preload/sampler.h"
#include "preload/symbols.h"

/* PyMemAllocatorEx. */
struct python_allocator {
	void *ctx;
	void *(*malloc)(void *ctx, size_t size);
	void *(*calloc)(void *ctx, size_t count, size_t size);
	void *(*realloc)(void *ctx, void *block, size_t size);
	void (*free)(void *ctx, void *block);
};

typedef void python_accessor(int domain, struct python_allocator *allocator);

/* PYMEM_DOMAIN_MEM and PYMEM_DOMAIN_OBJ. The raw domain is malloc itself. */
#define FIRST_DOMAIN 1
#define NR_DOMAINS 2

static struct python_allocator next[NR_DOMAINS];
static bool is_wrapped[NR_DOMAINS];

/* Python's context stays as it is, so a thread may read any mix of old and new pointers. */
#define DEFINE_WRAPPERS(n)                                                                  \
	static void *malloc_##n(void *ctx, size_t size)                                     \
	{                                                                                   \
		uint64_t mean = sampler_enter(size);                                        \
                                                                                            \
		return sampler_leave(next[n].malloc(ctx, size), size, mean);                \
	}                                                                                   \
	static void *calloc_##n(void *ctx, size_t count, size_t size)                       \
	{                                                                                   \
		uint64_t mean = sampler_enter(count * size);                                \
                                                                                            \
		return sampler_leave(next[n].calloc(ctx, count, size), count * size, mean); \
	}                                                                                   \
	static void *realloc_##n(void *ctx, void *old, size_t size)                         \
	{                                                                                   \
		bool moves = sampler_may_move(old);                                         \
		uint64_t mean = sampler_enter(size);                                        \
		void *block = next[n].realloc(ctx, old, size);                              \
                                                                                            \
		if (moves && !block)                                                        \
			sampler_not_moved(old);                                             \
		return sampler_leave(block, size, mean);                                    \
	}                                                                                   \
	static void free_##n(void *ctx, void *block)                                        \
	{                                                                                   \
		if (!likely(!sampler_may_know(block)))                                      \
			sampler_release(block, LIBRARY_FREEING);                            \
		next[n].free(ctx, block);                                                   \
	}

DEFINE_WRAPPERS(0)
DEFINE_WRAPPERS(1)

static const struct python_allocator wrappers[NR_DOMAINS] = {
	{ NULL, malloc_0, calloc_0, realloc_0, free_0 },
	{ NULL, malloc_1, calloc_1, realloc_1, free_1 },
};

static void wrap(int n, python_accessor *get, python_accessor *set)
{
	get(FIRST_DOMAIN + n, &next[n]);

	struct python_allocator ours = next[n];

	ours.free = wrappers[n].free;
	ours.realloc = wrappers[n].realloc;
	set(FIRST_DOMAIN + n, &ours);
	ours.malloc = wrappers[n].malloc;
	ours.calloc = wrappers[n].calloc;
	set(FIRST_DOMAIN + n, &ours);
	is_wrapped[n] = true;
}

/* Whoever has wrapped our wrappers since goes on calling them, so then they stay. */
static void unwrap(int n, python_accessor *get, python_accessor *set)
{
	struct python_allocator current;

	get(FIRST_DOMAIN + n, &current);
	if (current.malloc != wrappers[n].malloc)
		return;
	set(FIRST_DOMAIN + n, &next[n]);
	is_wrapped[n] = false;
}

static void turn(bool on)
{
	python_accessor *get = symbols_find_first("PyMem_GetAllocator").addr;
	python_accessor *set = symbols_find_first("PyMem_SetAllocator").addr;

	for (int n = 0; get && set && n < NR_DOMAINS; n++)
		if (is_wrapped[n] != on)
			(on ? wrap : unwrap)(n, get, set);
}

void python_start(void)
{
	turn(true);
}

void python_stop(void)
{
	turn(false);
}
