/* The table of sampled blocks that are still in use. */
#pragma once

#include "bpf/heap_abi.h"
#include "bpf/state.bpf.h"

/* When the table is full, a new block must stand for this many times the average to get in. */
#define MOST_THINNING 32

const volatile __u64 max_live_blocks = 1;
const volatile bool track_peaks;

struct live_totals live_totals;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct live_key);
	__type(value, struct live_block);
} live_blocks SEC(".maps");

/* An entry beside the process's blocks, made empty if need be. */
static __always_inline struct live_block *side_entry(const struct live_key *of, __u64 which)
{
	struct live_key key = { of->process, which };
	struct live_block *entry = bpf_map_lookup_elem(&live_blocks, &key);

	if (entry)
		return entry;
	if (bpf_map_update_elem(&live_blocks, &key, &(struct live_block){}, BPF_NOEXIST) == -E2BIG)
		counter_add(BPF_LOST_LIVE_FULL, 1);
	return bpf_map_lookup_elem(&live_blocks, &key);
}

/* The heap at its peak is the blocks from before then that are left, and those freed since. */
static __always_inline void leave_peak(const struct live_key *key, const struct live_block *block)
{
	struct live_block *peak = side_entry(key, LIVE_PEAK);

	if (!peak)
		return;
	__sync_fetch_and_add(&peak->count, -block->bytes);

	__u64 peak_ns = peak->time_ns;
	struct live_block *freed =
		block->time_ns <= peak_ns ? side_entry(key, LIVE_FREED | block->hash) : NULL;

	if (!freed)
		return;
	if (freed->time_ns != peak_ns)
		*freed = (struct live_block){ .hash = block->hash, .time_ns = peak_ns };
	__sync_fetch_and_add(&freed->count, block->count);
	__sync_fetch_and_add(&freed->bytes, block->bytes);
}

static __always_inline void join_peak(const struct live_key *key, const struct live_block *block)
{
	struct live_block *peak = side_entry(key, LIVE_PEAK);

	if (!peak)
		return;

	__u64 in_use = __sync_fetch_and_add(&peak->count, block->bytes) + block->bytes;

	if (in_use > peak->bytes) {
		peak->bytes = in_use;
		peak->time_ns = bpf_ktime_get_ns();
	}
}

/* Takes a block out, into *@taken. False if it was not a sampled one. */
__noinline int live_take(const struct live_key *key, struct live_block *taken)
{
	if (!key || !taken || (__s64)key->addr <= 0)
		return false;

	struct live_key copy = *key;
	const struct live_block *block = bpf_map_lookup_elem(&live_blocks, &copy);

	if (!block)
		return false;
	*taken = *block;
	if (bpf_map_delete_elem(&live_blocks, &copy))
		return false;
	__sync_fetch_and_add(&live_totals.blocks, -1);
	__sync_fetch_and_add(&live_totals.bytes, -taken->bytes);
	if (track_peaks)
		leave_peak(&copy, taken);
	return true;
}

/*
 * Past half full, a block that stands for less than a rising threshold is kept only by a chance in
 * proportion, and then stands for the threshold. That leaves every sum unbiased.
 */
static __always_inline bool survives_thinning(struct live_block *block)
{
	__u64 blocks = live_totals.blocks, half = max_live_blocks / 2;

	if ((__s64)blocks <= (__s64)half || !half)
		return true;

	__u64 threshold =
		live_totals.bytes / blocks * (half + (blocks - half) * MOST_THINNING) / half;
	/* In 256ths. */
	__u64 factor = threshold * 256 / (block->bytes ? block->bytes : 1);

	if (factor <= 256)
		return true;
	counter_add(BPF_LIVE_THINNED, 1);
	if (bpf_get_prandom_u32() >= (256ULL << 32) / factor)
		return false;
	block->count = block->count * factor / 256;
	block->bytes = block->bytes * factor / 256;
	return true;
}

/* @is_new is false for a block that was taken out and comes back. */
__noinline int live_put(const struct live_key *key, const struct live_block *block, int is_new)
{
	if (!key || !block || (__s64)key->addr <= 0)
		return 0;

	struct live_key key_copy = *key;
	struct live_block copy = {};

	/* One that is there already was freed in a way that we do not see. */
	live_take(&key_copy, &copy);
	copy = *block;
	if (is_new && !survives_thinning(&copy))
		return 0;
	/* It has left the last peak, and must not count there twice. */
	if (!is_new && track_peaks)
		copy.time_ns = bpf_ktime_get_ns();
	if (bpf_map_update_elem(&live_blocks, &key_copy, &copy, BPF_NOEXIST)) {
		counter_add(BPF_LOST_LIVE_FULL, 1);
		return 0;
	}
	__sync_fetch_and_add(&live_totals.blocks, 1);
	__sync_fetch_and_add(&live_totals.bytes, copy.bytes);
	if (track_peaks)
		join_peak(&key_copy, &copy);
	return 0;
}
