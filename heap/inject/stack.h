/* Whether a stopped thread is at a place where it can call the loader and the allocator. */
#pragma once

#include "heap/inject/thread.h"

/* NULL if it is. Otherwise why not, in words that follow "the thread". */
const char *inject_stack_objection(const struct inject_thread *thread);
