/*
 * Gives each distinct run of bytes a dense id, counted from 0 in order of arrival. The copies
 * never move, are aligned to 8 bytes and have a NUL after them. All zeroes is an empty one.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"

struct interned {
	const void *data;
	size_t len;
};

struct interner_slot {
	uint32_t tag;	 /* part of the hash */
	uint32_t number; /* the id plus one; 0 while free */
};

struct interner {
	VEC(struct interned) entries; /* by id */
	struct interner_slot *slots;
	size_t nr_slots; /* a power of two */
	struct arena arena;
};

uint32_t interner_add(struct interner *interner, const void *data, size_t len);
bool interner_find(const struct interner *interner, const void *data, size_t len, uint32_t *id);
/* This only saves time, ahead of adding. */
void interner_reserve(struct interner *interner, size_t more);
size_t interner_bytes(const struct interner *interner); /* of memory */
void interner_fini(struct interner *interner);

static inline uint32_t interner_add_str(struct interner *interner, const char *text)
{
	return interner_add(interner, text, strlen(text));
}

static inline const void *interner_get(const struct interner *interner, uint32_t id)
{
	return interner->entries.items[id].data;
}

static inline size_t interner_len(const struct interner *interner, uint32_t id)
{
	return interner->entries.items[id].len;
}

static inline uint32_t interner_count(const struct interner *interner)
{
	return (uint32_t)interner->entries.len;
}

static inline void cleanup_interner(struct interner *interner)
{
	interner_fini(interner);
}
