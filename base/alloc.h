/*
 * Allocation that does not fail: without memory the process logs one line and aborts. Callers
 * bound any size that comes from outside before they ask for it.
 */
#pragma once

#include "base/compiler.h"

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

/*
 * For commands that read profiles, whose callers go by the status: exit with it, and do not abort.
 */
void alloc_exit_on_failure(int status);
/* For when a library could not allocate. */
_Noreturn void alloc_fail(void);

ALLOCATES void *xmalloc(size_t size);
ALLOCATES void *xcalloc(size_t count, size_t size);
ALLOCATES void *xreallocarray(void *old, size_t count, size_t size);
ALLOCATES void *xmemdup(const void *data, size_t size);
ALLOCATES char *xstrdup(const char *text);
ALLOCATES char *xstrndup(const char *text, size_t max_len);
ALLOCATES PRINTF_LIKE(1, 2) char *xasprintf(const char *fmt, ...);
