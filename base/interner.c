#include "base/interner.h"

#include "base/alloc.h"
#include "base/hash.h"

#define MIN_SLOTS 8

static uint32_t tag_of(const void *data, size_t len)
{
	return (uint32_t)(hash_bytes(data, len, 0) >> 32);
}

/* Slots are in the order of their tags, so growing reads and writes memory in order. */
static size_t home_of(const struct interner *interner, uint32_t tag)
{
	return (size_t)((uint64_t)tag * interner->nr_slots >> 32);
}

/* The slot that has these bytes, or the free one where they belong. */
static struct interner_slot *probe(const struct interner *interner, const void *data, size_t len,
				   uint32_t tag)
{
	for (size_t at = home_of(interner, tag);; at = (at + 1) & (interner->nr_slots - 1)) {
		struct interner_slot *slot = &interner->slots[at];

		if (!slot->number)
			return slot;
		if (slot->tag != tag)
			continue;

		const struct interned *entry = &interner->entries.items[slot->number - 1];

		if (entry->len == len && (!len || memcmp(entry->data, data, len) == 0))
			return slot;
	}
}

static void grow(struct interner *interner, size_t count)
{
	struct interner_slot *old = interner->slots;
	size_t nr_old = interner->nr_slots;

	interner->nr_slots = round_up_pow2(MAX(MIN_SLOTS, count + count / 2));
	interner->slots = xcalloc(interner->nr_slots, sizeof(*interner->slots));
	for (size_t i = 0; i < nr_old; i++) {
		size_t at = home_of(interner, old[i].tag);

		while (old[i].number && interner->slots[at].number)
			at = (at + 1) & (interner->nr_slots - 1);
		if (old[i].number)
			interner->slots[at] = old[i];
	}
	free(old);
}

void interner_reserve(struct interner *interner, size_t more)
{
	if (interner->entries.len + more > interner->nr_slots / 4 * 3)
		grow(interner, interner->entries.len + more);
	vec_reserve(&interner->entries, more);
}

uint32_t interner_add(struct interner *interner, const void *data, size_t len)
{
	uint32_t tag = tag_of(data, len);

	interner_reserve(interner, 1);

	struct interner_slot *slot = probe(interner, data, len, tag);

	if (!slot->number) {
		vec_push(&interner->entries,
			 (struct interned){ arena_dup(&interner->arena, data, len), len });
		*slot = (struct interner_slot){ tag, (uint32_t)interner->entries.len };
	}
	return slot->number - 1;
}

bool interner_find(const struct interner *interner, const void *data, size_t len, uint32_t *id)
{
	uint32_t number =
		interner->slots ? probe(interner, data, len, tag_of(data, len))->number : 0;

	if (number)
		*id = number - 1;
	return number;
}

size_t interner_bytes(const struct interner *interner)
{
	return interner->arena.total + interner->entries.cap * sizeof(struct interned) +
	       interner->nr_slots * sizeof(struct interner_slot);
}

void interner_fini(struct interner *interner)
{
	vec_fini(&interner->entries);
	free(interner->slots);
	arena_fini(&interner->arena);
	*interner = (struct interner){};
}
