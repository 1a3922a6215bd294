/* The table of sampled blocks that are still in use. */
#pragma once

#include "bpf/abi/heap.h"
#include "bpf/common/state.bpf.h"

/* When the table is full, a new block must stand for this many times the average to get in. */
#define MOST_THINNING 32

const volatile __u64 max_live_blocks = 1;
const volatile bool track_peaks;

/* Of all sorts. */
__s64 live_entries;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct live_key);
	__type(value, struct live_block);
} live_blocks SEC(".maps");

/* An entry beside the process's blocks, made empty if need be. */
static __always_inline void *side_entry(const struct live_key *of, __u64 which)
{
	struct live_key key = { of->process, which };
	struct live_block *entry = bpf_map_lookup_elem(&live_blocks, &key);

	if (entry)
		return entry;

	long code = bpf_map_update_elem(&live_blocks, &key, &(struct live_block){}, BPF_NOEXIST);

	if (code == -E2BIG)
		counter_add(BPF_LOST_LIVE_FULL, 1);
	else if (code == 0)
		__sync_fetch_and_add(&live_entries, 1);
	return bpf_map_lookup_elem(&live_blocks, &key);
}

/* The heap at its peak is the blocks from before then that are left, and those freed since. */
static __always_inline void leave_heap(const struct live_key *key, const struct live_block *block)
{
	struct live_heap *heap = side_entry(key, LIVE_HEAP);

	if (!heap)
		return;
	__sync_fetch_and_add(&heap->blocks, -1);
	__sync_fetch_and_add(&heap->bytes, -block->bytes);

	__u64 peak_ns = heap->peak_ns;
	struct live_block *freed = track_peaks && block->time_ns <= peak_ns ?
					   side_entry(key, LIVE_FREED | block->hash) :
					   NULL;

	if (!freed)
		return;
	if (freed->time_ns != peak_ns)
		*freed = (struct live_block){ .hash = block->hash, .time_ns = peak_ns };
	__sync_fetch_and_add(&freed->count, block->count);
	__sync_fetch_and_add(&freed->bytes, block->bytes);
}

static __always_inline void join_heap(struct live_heap *heap, const struct live_block *block)
{
	__s64 in_use = __sync_fetch_and_add(&heap->bytes, block->bytes) + block->bytes;

	__sync_fetch_and_add(&heap->blocks, 1);
	if (in_use > heap->peak_bytes) {
		heap->peak_bytes = in_use;
		heap->peak_ns = bpf_ktime_get_ns();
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
	__sync_fetch_and_add(&live_entries, -1);
	leave_heap(&copy, taken);
	return true;
}

/*
 * A process is thinned out once it has more blocks than the table has room left, so a large heap
 * leaves room for small ones. A block that stands for less than a rising threshold is then kept
 * only by a chance in proportion, and stands for the threshold. That leaves every sum unbiased.
 */
static __always_inline bool survives_thinning(const struct live_heap *heap,
					      struct live_block *block)
{
	__s64 room = max_live_blocks - live_entries, blocks = heap->blocks, bytes = heap->bytes;

	if (blocks <= room || room < 0 || bytes < 0)
		return true;

	__u64 both = blocks + room;
	__u64 threshold =
		(__u64)bytes / (__u64)blocks * (both + (blocks - room) * MOST_THINNING) / both;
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

	struct live_heap *heap = side_entry(&key_copy, LIVE_HEAP);

	if (!heap || (is_new && !survives_thinning(heap, &copy)))
		return 0;
	/* It has left the last peak, and must not count there twice. */
	if (!is_new && track_peaks)
		copy.time_ns = bpf_ktime_get_ns();
	if (bpf_map_update_elem(&live_blocks, &key_copy, &copy, BPF_NOEXIST)) {
		counter_add(BPF_LOST_LIVE_FULL, 1);
		return 0;
	}
	__sync_fetch_and_add(&live_entries, 1);
	join_heap(heap, &copy);
	return 0;
}
