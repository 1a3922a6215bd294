/* The interpreters' walkers. runtimes/remote.c compiles them too, for threads that stay blocked. */
#pragma once

#include "runtimes/python/bpf/walker.bpf.h"

/* Call it with the config and the walker in place. @s is the caller's own variable. */
static __always_inline void run_walker(struct scratch **s)
{
	(*s)->runtime.bytes_read = 0;
	if ((*s)->runtime.stack.walker == WALKER_PYTHON)
		walk_python(s);
}
