/*
 * Before V8 14, code from the Maglev compiler has no table of positions. But each of its calls has
 * a recipe for rebuilding the interpreter's frames, and that lists the calls that were inlined.
 */
#pragma once

#include "runtimes/v8/code.h"

#define MAGLEV_MAX_CALLS 32

struct maglev_call {
	uint32_t literal; /* the index of its function among the code's literals */
	uint32_t bytecode_offset;
};

/*
 * The calls at the return address after @code's offset, outermost first. 0 if there is no recipe.
 */
size_t maglev_calls(const struct v8 *v8, const struct v8_heap *heap, const struct v8_code *code,
		    struct maglev_call out[MAGLEV_MAX_CALLS]);
