/* Makes room in a store by merging older windows into coarser ones. */
#pragma once

#include "store/store.h"

/* Of each kind in a merged window, this many keep their stacks: see profile_thin(). */
#define COARSEN_MAX_SAMPLES 20000

/* Call it after each window. It does nothing until the store is three quarters full. */
void coarsen_store(struct store *store);
