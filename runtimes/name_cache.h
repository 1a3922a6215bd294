/*
 * The names of one process's generated frames, by code_frame_key(). It has two generations, and a
 * name that goes unused for a whole one is dropped. All zeroes is an empty one.
 */
#pragma once

#include "base/map.h"
#include "runtimes/generated.h"

struct name_cache {
	struct map young, old;
};

/* Borrowed until the next call; NULL if it is unknown. */
struct code_name *name_cache_find(struct name_cache *cache, uint64_t key);
/* Takes a reference of its own. */
void name_cache_add(struct name_cache *cache, uint64_t key, struct code_name *name);
/* Drops the old generation, and makes the young one old. */
void name_cache_age(struct name_cache *cache);
size_t name_cache_bytes(const struct name_cache *cache); /* without the names, which are shared */
void name_cache_fini(struct name_cache *cache);
