/* Sampling by bytes, in integers, for BPF and for the tests. */
#pragma once

#include "bpf/abi/shared.h"

#define ODDS_ONE (1ULL << 32)

/*
 * The chance, out of ODDS_ONE, that an allocation of @size holds a sample point when the gaps
 * between points are exponential with mean @mean_bytes (at most 2^31): 1 - exp(-size / mean).
 * Such gaps have no memory, so each allocation can be decided alone. Never 0.
 */
static inline __u64 heap_odds(__u64 size, __u64 mean_bytes)
{
	if (mean_bytes <= 1 || size / 16 >= mean_bytes)
		return ODDS_ONE;

	__u64 x = ((size ? size : 1) << 28) / mean_bytes; /* with 28 fractional bits */

	if (x < 1 << 22)
		return x ? (x << 4) - ((x * x) >> 25) : 1;

	/* Two terms of the series for x / 256, then 1 - exp(-2x) = q (2 - q) eight times. */
	__u64 q = (x >> 4) - (((x >> 4) * (x >> 4)) >> 33);

	for (int i = 0; i < 8; i++)
		q = 2 * q - ((q * q) >> 32);
	return q;
}

/* Whether a sample that was taken at the odds @offered is also one at the odds @wanted. */
static inline int heap_dice_keep(__u32 dice, __u64 offered, __u64 wanted)
{
	return (dice | 3) * offered >> 32 < wanted;
}

/* What one sampled allocation stands for. Dividing by the very odds used keeps totals unbiased. */
static inline __u64 heap_count(__u64 odds)
{
	return (ODDS_ONE * COUNT_ONE + odds / 2) / odds;
}

static inline __u64 heap_bytes(__u64 size, __u64 odds)
{
	return odds == ODDS_ONE ? size : (size * heap_count(odds) + COUNT_ONE / 2) >> COUNT_SHIFT;
}
