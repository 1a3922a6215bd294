#include "preload/hooks.h"

#include <unwind.h>

#include "preload/sampler.h"

/* No function that we hook has more arguments than this, and all are in registers. */
typedef void *hooked_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

struct hook {
	hooked_fn *original;
	enum heap_call call;
};

/* An exception from operator new leaves the allocator too. */
__attribute__((used)) static _Unwind_Reason_Code on_unwind(int version, _Unwind_Action actions)
{
	if (actions & _UA_CLEANUP_PHASE)
		sampler_thread.depth--;
	return _URC_CONTINUE_UNWIND;
}

static inline size_t size_of_call(enum heap_call call, uintptr_t a, uintptr_t b, uintptr_t c)
{
	switch (call) {
	case HEAP_CALLOC:
		return a * b;
	case HEAP_REALLOC:
	case HEAP_MEMALIGN:
		return b;
	case HEAP_REALLOCARRAY: /* a product that overflows must not look like a size of zero */
		return b * c ?: b && c;
	case HEAP_POSIX_MEMALIGN:
		return c;
	default:
		return a;
	}
}

static __attribute__((noinline)) void *allocate(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,
						uintptr_t e, const struct hook *hook)
{
	/* A cleanup attribute would do this with libgcc's routine, and so need libgcc. */
	__asm__(".cfi_personality 0x1b, on_unwind"); /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */

	size_t size = size_of_call(hook->call, a, b, c);
	bool moves = heap_stage_of(hook->call) == HEAP_RESIZES && sampler_may_move((void *)a);
	uint64_t mean = sampler_enter(size);
	void *result = hook->original(a, b, c, d, e), *block = result;

	if (hook->call == HEAP_POSIX_MEMALIGN)
		block = (int)(uintptr_t)result ? NULL : *(void **)a;
	if (moves && !block && size)
		sampler_not_moved((void *)a);
	sampler_leave(block, size, mean);
	return result;
}

static __attribute__((noinline)) void *release(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,
					       uintptr_t e, const struct hook *hook)
{
	sampler_release((void *)(hook->call == HEAP_FREE ? a : b), LIBRARY_FREEING);
	return hook->original(a, b, c, d, e);
}

static __attribute__((noinline)) void *forward(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,
					       uintptr_t e, const struct hook *hook)
{
	if (heap_stage_of(hook->call) != HEAP_RELEASES)
		return allocate(a, b, c, d, e, hook);
	if (likely(!sampler_may_know((void *)(hook->call == HEAP_FREE ? a : b))))
		return hook->original(a, b, c, d, e);
	return release(a, b, c, d, e, hook);
}

/* Each hook needs an address of its own. They are numbered in octal. */
/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
			 EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_HOOK(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02)
/* clang-format on */
#define MAX_HOOKS 192

static struct hook hooks[MAX_HOOKS];
static size_t nr_hooks;

#define DEFINE_ENTRY(n)                                                                         \
	static void *entry_##n(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) \
	{                                                                                       \
		return forward(a, b, c, d, e, &hooks[n]);                                       \
	}
#define NAME_ENTRY(n) entry_##n,

EACH_HOOK(DEFINE_ENTRY)

static hooked_fn *const entries[MAX_HOOKS] = { EACH_HOOK(NAME_ENTRY) };

uintptr_t hooks_for(uintptr_t original, enum heap_call call)
{
	for (size_t i = 0; i < nr_hooks; i++)
		if ((uintptr_t)hooks[i].original == original)
			return (uintptr_t)entries[i];
	if (nr_hooks == MAX_HOOKS)
		return 0;
	hooks[nr_hooks] = (struct hook){ (hooked_fn *)original, call };
	return (uintptr_t)entries[nr_hooks++];
}
