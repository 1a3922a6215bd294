/*
 * C++'s operators. The standard library's call malloc and free, so we only pass those on. An
 * allocator that has its own bypasses malloc, but treats the two alike, so there we call malloc
 * ourselves, and leave to the allocator only a failure: running the new-handler, and throwing.
 */
#include <stdlib.h>

#include "preload/sampler.h"
#include "preload/symbols.h"

/* Every form has at most three arguments, all in registers. */
typedef void *operator_fn(uintptr_t, uintptr_t, uintptr_t);

enum route {
	ROUTE_UNKNOWN,
	ROUTE_MALLOC,
	ROUTE_PASS,
};

struct form {
	enum route route;
	operator_fn *next;
};

/* clang-format off */
#define FORMS(NEW, DELETE)                                                           \
	NEW(_Znwm, false) NEW(_Znam, false)                                          \
	NEW(_ZnwmRKSt9nothrow_t, false) NEW(_ZnamRKSt9nothrow_t, false)              \
	NEW(_ZnwmSt11align_val_t, true) NEW(_ZnamSt11align_val_t, true)              \
	NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, true)                                \
	NEW(_ZnamSt11align_val_tRKSt9nothrow_t, true)                                \
	DELETE(_ZdlPv) DELETE(_ZdaPv) DELETE(_ZdlPvm) DELETE(_ZdaPvm)                \
	DELETE(_ZdlPvRKSt9nothrow_t) DELETE(_ZdaPvRKSt9nothrow_t)                    \
	DELETE(_ZdlPvSt11align_val_t) DELETE(_ZdaPvSt11align_val_t)                  \
	DELETE(_ZdlPvmSt11align_val_t) DELETE(_ZdaPvmSt11align_val_t)                \
	DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t) DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)
/* clang-format on */

static void find_routes(void);

static inline enum route route_of(const struct form *form)
{
	if (!likely(__atomic_load_n(&form->route, __ATOMIC_ACQUIRE)))
		find_routes();
	return form->route;
}

static inline void *allocate(const struct form *form, const char *name, bool aligned,
			     uintptr_t size, uintptr_t second, uintptr_t third)
{
	void *block = NULL;

	if (route_of(form) == ROUTE_PASS)
		return form->next(size, second, third);
	if (!aligned)
		block = malloc(size ? size : 1);
	else if (posix_memalign(&block, MAX(second, sizeof(void *)), size ? size : 1) != 0)
		block = NULL;
	if (likely(block))
		return block;

	/* A C++ library that a C program loads later may be unloaded again, so it is not kept. */
	operator_fn *next = symbols_find_next(name).addr;

	if (!next)
		abort();
	return next(size, second, third);
}

#define DEFINE_NEW(name, aligned)                                                  \
	static struct form form##name;                                             \
	EXPORT operator_fn name;                                                   \
	void *name(uintptr_t size, uintptr_t second, uintptr_t third)              \
	{                                                                          \
		return allocate(&form##name, #name, aligned, size, second, third); \
	}

#define DEFINE_DELETE(name)                                            \
	static struct form form##name;                                 \
	EXPORT operator_fn name;                                       \
	void *name(uintptr_t block, uintptr_t second, uintptr_t third) \
	{                                                              \
		if (route_of(&form##name) == ROUTE_PASS)               \
			return form##name.next(block, second, third);  \
		free((void *)block);                                   \
		return NULL;                                           \
	}

FORMS(DEFINE_NEW, DEFINE_DELETE)

static void find_route(struct form *form, const char *name, uintptr_t allocator)
{
	struct symbol next = symbols_find_next(name);

	if (__atomic_load_n(&form->route, __ATOMIC_ACQUIRE))
		return;
	form->next = next.addr;
	__atomic_store_n(&form->route,
			 next.addr && next.object != allocator ? ROUTE_PASS : ROUTE_MALLOC,
			 __ATOMIC_RELEASE);
}

#define FIND_ROUTE(name, ...) find_route(&form##name, #name, allocator);

/* Among the objects that the program starts with, which stay for good. */
__attribute__((constructor)) static void find_routes(void)
{
	uintptr_t allocator = symbols_find_next("malloc").object;

	FORMS(FIND_ROUTE, FIND_ROUTE)
}
