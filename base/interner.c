#include "base/interner.h"

#include "base/hash.h"

/* Returns the id plus one, or 0 with *@key free. Entries whose hashes collide take the next key. */
static uint64_t lookup(const struct interner *interner, const void *data, size_t len, uint64_t *key)
{
	for (*key = hash_bytes(data, len, 0);; ++*key) {
		uint64_t found = map_get_num(&interner->ids, *key);

		if (!found)
			return 0;

		const struct interned *entry = &interner->entries.items[found - 1];

		if (entry->len == len && (!len || memcmp(entry->data, data, len) == 0))
			return found;
	}
}

uint32_t interner_add(struct interner *interner, const void *data, size_t len)
{
	uint64_t key;
	uint64_t found = lookup(interner, data, len, &key);

	if (!found) {
		vec_push(&interner->entries,
			 (struct interned){ arena_dup(&interner->arena, data, len), len });
		found = interner->entries.len;
		map_put_num(&interner->ids, key, found);
	}
	return (uint32_t)(found - 1);
}

bool interner_find(const struct interner *interner, const void *data, size_t len, uint32_t *id)
{
	uint64_t key;
	uint64_t found = lookup(interner, data, len, &key);

	if (found)
		*id = (uint32_t)(found - 1);
	return found;
}

void interner_fini(struct interner *interner)
{
	vec_fini(&interner->entries);
	map_fini(&interner->ids);
	arena_fini(&interner->arena);
}
