/*
 * Finding the functions that we stand in front of. dlsym() would do, but it can allocate, it
 * changes what dlerror() says, and it is not in libc before glibc 2.34.
 */
#pragma once

#include <link.h>

#include "base/compiler.h"

#pragma GCC visibility push(hidden)

/* Every copy of the library exports this, so that one copy never calls another. */
#define SYMBOLS_OWN_MARK "smolder_heap_version"

struct dynamic_symbol {
	void *addr;	  /* NULL if no object defines it */
	uintptr_t object; /* the same for symbols of one object */
};

/* An object's dynamic section, with its addresses relocated. */
struct dynamic {
	uintptr_t base;
	const ElfW(Dyn) * entries;
};

struct dynamic dynamic_of(const struct dl_phdr_info *object);
/* The value of the first entry with @tag, or 0. */
uintptr_t dynamic_value(const struct dynamic *dynamic, ElfW(Sxword) tag);
const void *dynamic_pointer(const struct dynamic *dynamic, ElfW(Sxword) tag);
/* The definition of @name in its default version, or NULL. */
const ElfW(Sym) * dynamic_find(const struct dynamic *dynamic, const char *name);

/*
 * The first definition after ours or, if we were loaded too late to be in front, the first of all.
 */
struct dynamic_symbol symbols_find_next(const char *name);
struct dynamic_symbol symbols_find_first(const char *name);

#pragma GCC visibility pop
