/* The walkers of generated code. runtimes/code_copy.c compiles them too, for copied stacks. */
#pragma once

#include "runtimes/dotnet/bpf/walker.bpf.h"
#include "runtimes/hotspot/bpf/walker.bpf.h"
#include "runtimes/v8/bpf/walker.bpf.h"

/* Steps the cursor's frame. Call it with the config and the walker in place. */
static __always_inline bool run_code_walker(struct scratch *s)
{
	s->code.is_next = false;
	if (s->head.nr_user >= MAX_USER_FRAMES) {
		s->head.end = STACK_TOO_DEEP;
		return true;
	}
	if (s->code.walker == WALKER_HOTSPOT)
		return hotspot_step(s);
	if (s->code.walker == WALKER_V8)
		return v8_step(s);
	if (ARCH_STEPS_DOTNET && s->code.walker == WALKER_DOTNET)
		return dotnet_step(s);
	return code_is_stuck(s);
}
