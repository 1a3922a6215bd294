/* What libsmolder-heap.so tells its probe. The rest of their contract is in preload/abi.h. */
#pragma once

/* The event site is a function of (block, size, mean bytes between samples, event). */
enum library_event {
	LIBRARY_ALLOCATED,
	LIBRARY_FREEING,
	LIBRARY_MOVING,		     /* as FREEING, but by a realloc that may yet fail */
	LIBRARY_NOT_MOVED,	     /* it did */
	LIBRARY_ALLOCATED_UNTRACKED, /* there was no room to remember it, so its free will be missed
				      */
};
