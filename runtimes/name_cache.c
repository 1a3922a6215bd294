#include "runtimes/name_cache.h"

#define GENERATION_NAMES 12000

struct code_name *name_cache_find(struct name_cache *cache, uint64_t key)
{
	struct code_name *name = map_get(&cache->young, key);

	if (!name && (name = map_get(&cache->old, key)))
		name_cache_add(cache, key, name);
	return name;
}

void name_cache_add(struct name_cache *cache, uint64_t key, struct code_name *name)
{
	code_name_ref(name);
	if (cache->young.len >= GENERATION_NAMES)
		name_cache_age(cache);
	code_name_unref(map_get(&cache->young, key));
	map_put(&cache->young, key, name);
}

void name_cache_age(struct name_cache *cache)
{
	map_for_each(slot, &cache->old)
		code_name_unref(slot->ptr);
	map_fini(&cache->old);
	*cache = (struct name_cache){ .old = cache->young };
}

size_t name_cache_bytes(const struct name_cache *cache)
{
	return (cache->young.cap + cache->old.cap) * sizeof(struct map_slot);
}

void name_cache_fini(struct name_cache *cache)
{
	name_cache_age(cache);
	name_cache_age(cache);
}
