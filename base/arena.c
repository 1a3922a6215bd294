#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define MIN_BLOCK ((size_t)1024)
#define MAX_BLOCK ((size_t)64 * 1024)

struct arena_block {
	struct arena_block *older;
	char data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	size = align_up(MIN(size, SIZE_MAX / 2), 8);
	if (!arena->block || size > arena->size - arena->used) {
		arena->size = MAX(size, MIN(MAX(arena->total, MIN_BLOCK), MAX_BLOCK));

		struct arena_block *block = xmalloc(sizeof(*block) + arena->size);

		block->older = arena->block;
		arena->block = block;
		arena->used = 0;
		arena->total += arena->size;
	}
	arena->used += size;
	return arena->block->data + (arena->used - size);
}

void *arena_dup(struct arena *arena, const void *data, size_t size)
{
	char *copy = arena_alloc(arena, size + 1);

	if (size)
		memcpy(copy, data, size);
	copy[size] = '\0';
	return copy;
}

void arena_fini(struct arena *arena)
{
	while (arena->block) {
		struct arena_block *older = arena->block->older;

		free(arena->block);
		arena->block = older;
	}
	*arena = (struct arena){};
}
