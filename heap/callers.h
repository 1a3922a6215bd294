/* Where the stack of an allocation starts: at the code that asked for the memory. */
#pragma once

#include "capture/trace.h"

/*
 * How many of the first @nr_user user frames are the allocator's. The library, operator new and an
 * interpreter that allocates for its program all count. For a page fault, so does any shared
 * library that has malloc, which takes in memset() and its like.
 */
size_t callers_first_frame(const struct trace *trace, size_t nr_user);
