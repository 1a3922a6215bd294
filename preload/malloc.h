/*
 * malloc, calloc, realloc, aligned_alloc and free, which the library exports. Every C library
 * defines these, so standing in front of them changes no binding, and it works from a process's
 * first allocation, before any constructor. What is not sampled costs a few instructions and a
 * jump.
 */
#pragma once

#include <stdint.h>

#pragma GCC visibility push(hidden)

/* The one of those that forwards to @original, or 0. Call it before any symbol is changed. */
uintptr_t malloc_hook_for(uintptr_t original);

#pragma GCC visibility pop
