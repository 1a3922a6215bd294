#include "base/vec.h"

#include "base/alloc.h"

void *vec_grow(void *items, size_t *cap, size_t len, size_t more, size_t item_size)
{
	size_t need;

	if (__builtin_add_overflow(len, more, &need))
		need = SIZE_MAX;
	*cap = MAX(MAX(need, 8), *cap + *cap / 2);
	return xreallocarray(items, *cap, item_size);
}
