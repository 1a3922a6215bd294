/*
 * CPython serves objects of up to 512 bytes from pools of its own, which never reach malloc. This
 * wraps its allocators through PyMem_SetAllocator(), as tracemalloc does.
 */
#pragma once

#pragma GCC visibility push(hidden)

/* Both do nothing in a process without Python, and need neither the GIL nor a started runtime. */
void python_start(void);
void python_stop(void);

#pragma GCC visibility pop
