#include "base/map.h"

#include <assert.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/hash.h"

static size_t home_of(const struct map *map, uint64_t key)
{
	/* Mixing in the size keeps a copy from one map to another from clustering. */
	return hash_u64(key + map->cap) & (map->cap - 1);
}

/* The slot that holds @key, or the free one where it belongs. */
static struct map_slot *probe(const struct map *map, uint64_t key)
{
	size_t at = home_of(map, key);

	while (map->slots[at].num && map->slots[at].key != key)
		at = (at + 1) & (map->cap - 1);
	return &map->slots[at];
}

static void rehash(struct map *map)
{
	struct map old = *map;

	map->cap = round_up_pow2(MAX(8, map->len * 2));
	map->slots = xcalloc(map->cap, sizeof(*map->slots));
	map_for_each(slot, &old)
		*probe(map, slot->key) = *slot;
	free(old.slots);
}

void *map_get(const struct map *map, uint64_t key)
{
	return map->len ? probe(map, key)->ptr : NULL;
}

uint64_t map_get_num(const struct map *map, uint64_t key)
{
	return map->len ? probe(map, key)->num : 0;
}

void map_prefetch(const struct map *map, uint64_t key)
{
	if (map->len)
		__builtin_prefetch(&map->slots[home_of(map, key)]);
}

void map_put_num(struct map *map, uint64_t key, uint64_t num)
{
	assert(num);
	if (map->len >= map->cap / 4 * 3)
		rehash(map);

	struct map_slot *slot = probe(map, key);

	map->len += !slot->num;
	*slot = (struct map_slot){ .key = key, .num = num };
}

void map_put(struct map *map, uint64_t key, void *ptr)
{
	map_put_num(map, key, (uintptr_t)ptr);
}

void *map_remove(struct map *map, uint64_t key)
{
	struct map_slot *slot = map->len ? probe(map, key) : NULL;

	if (!slot || !slot->num)
		return NULL;

	void *ptr = slot->ptr;
	size_t mask = map->cap - 1, hole = (size_t)(slot - map->slots);

	/* Move back each later entry whose probe passed through the hole. */
	for (size_t at = (hole + 1) & mask; map->slots[at].num; at = (at + 1) & mask) {
		if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].num = 0;
	map->len--;
	return ptr;
}

void map_filter(struct map *map, bool (*keep)(struct map_slot *slot, void *ctx), void *ctx)
{
	size_t len_before = map->len;

	map_for_each(slot, map) {
		if (!keep(slot, ctx)) {
			slot->num = 0;
			map->len--;
		}
	}
	if (map->len != len_before)
		rehash(map);
}

void map_fini(struct map *map)
{
	free(map->slots);
	*map = (struct map){};
}

struct map_slot *map_next(const struct map *map, struct map_slot *slot)
{
	for (size_t at = slot ? (size_t)(slot - map->slots) + 1 : 0; at < map->cap; at++)
		if (map->slots[at].num)
			return &map->slots[at];
	return NULL;
}
