/*
 * Hooks: stand-ins for an allocator's functions, made at run time. Each forwards its arguments to
 * the one function that it was made for, so a hook never changes which allocator a call reaches.
 */
#pragma once

#include "base/compiler.h"
#include "bpf/abi/heap_call.h"

#pragma GCC visibility push(hidden)

/*
 * The hook for the function at @original, which is the same for all of its aliases; 0 if there is
 * no room for another. Only one thread may call this, and no hook is ever given back.
 */
uintptr_t hooks_for(uintptr_t original, enum heap_call call);

#pragma GCC visibility pop
