/* Turns a position in a script into a line. V8 seldom has a table for that, so we count. */
#pragma once

#include "base/vec.h"
#include "runtimes/v8/objects.h"

#define V8_COUNTED_SCRIPTS 64

/* All zeroes is an empty one. */
struct v8_lines {
	struct v8_counted {
		uint64_t key;
		/* The newlines before each block of the source, as far as was needed. */
		VEC(uint32_t) before;
	} scripts[V8_COUNTED_SCRIPTS];
};

/* Counted from 1; 0 if the source cannot be read. */
uint32_t v8_lines_find(struct v8_lines *lines, const struct v8_heap *heap, uint64_t script,
		       uint32_t position);
void v8_lines_fini(struct v8_lines *lines);
