/* What libsmolder-heap.so tells its probe. The rest of their contract is in preload/abi.h. */
#pragma once

/*
 * The event site is a function of (block, size, dice << 32 | mean, event). The mean is that of the
 * bytes between samples, for the densest agent. Sparser agents choose their own samples by the
 * dice, so the library can tell which they will keep. Older libraries leave the dice at zero.
 */
enum library_event {
	LIBRARY_ALLOCATED,
	LIBRARY_FREEING,
	LIBRARY_MOVING,		     /* as FREEING, but by a realloc that may yet fail */
	LIBRARY_NOT_MOVED,	     /* it did */
	LIBRARY_ALLOCATED_UNTRACKED, /* its free will be missed */
};

/* While an agent asks for a mean below this, every free is reported. */
#define LIBRARY_DENSE_BELOW 4096

/* The dice's lowest bits. */
#define LIBRARY_REMEMBERED 1u /* its free will be reported, even once no agent is dense */
#define LIBRARY_DICE_CAST 2u
