/* Many small allocations that never move and are released in one step. All zeroes is empty. */
#pragma once

#include "base/compiler.h"

struct arena {
	struct arena_block *block;
	size_t used, size; /* of the newest block */
	size_t total;	   /* bytes held */
};

/* Uninitialized, and aligned to 8 bytes. */
MUST_CHECK void *arena_alloc(struct arena *arena, size_t size);
/* A copy of @data with a NUL after it. */
MUST_CHECK void *arena_dup(struct arena *arena, const void *data, size_t size);
void arena_fini(struct arena *arena);

static inline void cleanup_arena(struct arena *arena)
{
	arena_fini(arena);
}
