/* Swapping one address for another in the places where the loader reads and writes them. */
#pragma once

#include "preload/symbols.h"

#pragma GCC visibility push(hidden)

struct swap {
	const char *name;
	uintptr_t from, to;
};

/*
 * Changes the symbols that define each `from`, and then every relocated word that holds it.
 * Returns a redirect_result or a negative errno. Repeating it does no harm.
 */
int redirect_slots_swap(const struct swap *swaps, size_t count);

#pragma GCC visibility pop
