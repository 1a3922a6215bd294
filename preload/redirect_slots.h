/* Swapping one address for another in the places where the loader reads and writes them. */
#pragma once

#include "preload/symbols.h"

#pragma GCC visibility push(hidden)

struct swap {
	const ElfW(Sym) * symbol; /* that defines the original */
	uintptr_t original, hook;
};

enum swap_direction {
	SWAP_FORTH, /* from originals to hooks */
	SWAP_BACK,
};

/*
 * Changes each symbol, and then every relocated word that holds its address. Returns a
 * redirect_result or a negative errno. Repeating it does no harm.
 */
int redirect_slots_swap(const struct swap *swaps, size_t count, enum swap_direction direction);

#pragma GCC visibility pop
