/* From a stack as Go's runtime records it, to one that is named like any other. */
#pragma once

#include "capture/trace.h"

/*
 * @pcs has a return address for each call, inlined or not, leaf first. @code is the runtime's
 * mapping. Writes at most MAX_USER_FRAMES to @frames, and sets nr_user and end in @head.
 */
void go_stack_convert(const struct mapping *code, const uint64_t *pcs, size_t nr_pcs,
		      struct trace_head *head, uint64_t *frames);
