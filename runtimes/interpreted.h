/* The interpreted calls of one stack, and where they belong among its native frames. */
#pragma once

#include "runtimes/runs.h"
#include "runtimes/runtime.h"
#include "runtimes/symbols.h"

#define INTERPRETED_UNPLACED UINT16_MAX
#define MAX_WOVEN_FRAMES (MAX_USER_FRAMES + MAX_RUNTIME_ENTRIES + 1)

struct interpreted_call {
	struct symbol *symbol; /* NULL if it could not be read */
	int32_t position;      /* within its code; the module's line_at() turns it into a line */
	uint16_t host;	       /* the native frame that runs it, or INTERPRETED_UNPLACED */
	uint16_t replaces;     /* that frame is the interpreter's loop, and is not to be shown */
};

struct interpreted {
	const struct runtime *runtime;
	bool is_cut, is_unsure;
	struct frame_set hidden; /* native frames that the calls stand for */
	size_t nr_calls;
	struct interpreted_call calls[]; /* leaf first */
};

/*
 * Places the anchors of a stack with RUNTIME_BY_CODE, or marks it as unsure. @loops are the native
 * frames that are in the interpreter's loop, leaf first.
 */
void interpreted_place_by_code(struct runtime_stack *stack, const uint16_t *loops, size_t nr_loops,
			       bool is_whole);
/* NULL if @stack has no call to show. */
MUST_CHECK struct interpreted *interpreted_new(const struct runtime_stack *stack,
					       const struct symbols *symbols);
void interpreted_free(struct interpreted *interpreted);				 /* accepts NULL */
uint64_t interpreted_hash(const struct interpreted *interpreted, uint64_t seed); /* accepts NULL */

struct woven_frame {
	enum {
		WOVEN_NATIVE,
		WOVEN_CALL,
		WOVEN_GAP
	} kind;
	uint32_t nth; /* of the native frames, or of the calls */
};

/*
 * Merges the calls, if any, with the native frames from @first up to @nr_native, leaf first.
 * Returns how many frames that makes, and updates *@end.
 */
size_t interpreted_weave(const struct interpreted *interpreted, size_t first, size_t nr_native,
			 enum stack_end *end, struct woven_frame out[MAX_WOVEN_FRAMES]);
