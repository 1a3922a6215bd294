/* A growable array. All zeroes is an empty one. Growing moves the items. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

#define VEC(type)                \
	struct {                 \
		type *items;     \
		size_t len, cap; \
	}

void *vec_grow(void *items, size_t *cap, size_t len, size_t more, size_t item_size);

/* Makes room for @more items after the last. */
#define vec_reserve(v, more)                                                    \
	((v)->items = (v)->items && (v)->cap - (v)->len >= (size_t)(more) ?     \
			      (v)->items :                                      \
			      vec_grow((v)->items, &(v)->cap, (v)->len, (more), \
				       sizeof(typeof(*(v)->items))))

/* The value may be a compound literal. It must not be read from @v itself. */
#define vec_push(v, ...)                              \
	do {                                          \
		vec_reserve(v, 1);                    \
		(v)->items[(v)->len] = (__VA_ARGS__); \
		(v)->len++;                           \
	} while (0)

#define vec_append(v, from, count)                                       \
	do {                                                             \
		size_t vec_count = (count);                              \
		vec_reserve(v, vec_count);                               \
		if (vec_count)                                           \
			memcpy((v)->items + (v)->len, from,              \
			       vec_count * sizeof(typeof(*(v)->items))); \
		(v)->len += vec_count;                                   \
	} while (0)

#define vec_sort(v, compare)                                                               \
	do {                                                                               \
		if ((v)->len > 1)                                                          \
			qsort((v)->items, (v)->len, sizeof(typeof(*(v)->items)), compare); \
	} while (0)

#define vec_fini(v)                      \
	do {                             \
		free((v)->items);        \
		(v)->items = NULL;       \
		(v)->len = (v)->cap = 0; \
	} while (0)

/* Declares @it as a pointer to each item in turn. */
#define vec_for_each(it, v) \
	for (typeof(&*(v)->items) it = (v)->items; it && it < (v)->items + (v)->len; it++)

/* For comparison functions: -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Bytes being built up; use the vec_ macros on it. */
struct bytes {
	uint8_t *items;
	size_t len, cap;
};

static inline void cleanup_bytes(struct bytes *bytes)
{
	vec_fini(bytes);
}
