/* A hash map from 64-bit keys to pointers or numbers. All zeroes is an empty one. */
#pragma once

#include "base/compiler.h"

/* A slot is in use while its value is not zero. */
struct map_slot {
	uint64_t key;
	union {
		void *ptr;
		uint64_t num;
	};
};

struct map {
	struct map_slot *slots;
	size_t len, cap;
};

/* NULL or 0 if @key is absent. */
void *map_get(const struct map *map, uint64_t key);
uint64_t map_get_num(const struct map *map, uint64_t key);
/* Starts fetching what a lookup of @key will need. */
void map_prefetch(const struct map *map, uint64_t key);
/* Adds or replaces. The value must not be NULL or 0. */
void map_put(struct map *map, uint64_t key, void *ptr);
void map_put_num(struct map *map, uint64_t key, uint64_t num);
/* Returns the pointer that @key had, or NULL. */
void *map_remove(struct map *map, uint64_t key);
/* Removes the entries for which @keep returns false, and gives back their room. */
void map_filter(struct map *map, bool (*keep)(struct map_slot *slot, void *ctx), void *ctx);
void map_fini(struct map *map);

/* The first slot in use after @slot (or from the start, for NULL); NULL at the end. */
struct map_slot *map_next(const struct map *map, struct map_slot *slot);

/* Declares @it as each slot in use. The body must not add or remove entries. */
#define map_for_each(it, map) \
	for (struct map_slot *it = map_next(map, NULL); it; it = map_next(map, it))

static inline void cleanup_map(struct map *map)
{
	map_fini(map);
}
