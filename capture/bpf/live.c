#include "capture/bpf/live.h"

#include <bpf/bpf.h>

#include "base/hash.h"
#include "capture/in_use.h"

#define BATCH 1024

void live_fini(struct live *live)
{
	trace_map_fini(&live->traces);
}

void live_snapshot_take(const struct live *live, struct live_snapshot *snapshot)
{
	uint64_t bucket = 0;

	for (int code = 0, first = true; code == 0; first = false) {
		uint32_t count = BATCH;

		vec_reserve(&snapshot->keys, BATCH);
		vec_reserve(&snapshot->blocks, BATCH);
		code = bpf_map_lookup_batch(live->map_fd, first ? NULL : &bucket, &bucket,
					    snapshot->keys.items + snapshot->keys.len,
					    snapshot->blocks.items + snapshot->blocks.len, &count,
					    NULL);
		if (code == 0 || code == -ENOENT) {
			snapshot->keys.len += count;
			snapshot->blocks.len += count;
		}
	}
}

void live_snapshot_fini(struct live_snapshot *snapshot)
{
	vec_fini(&snapshot->keys);
	vec_fini(&snapshot->blocks);
}

static struct trace *trace_for(const struct live *live, const struct window *window, uint64_t hash)
{
	const struct tally *tally = window_find(window, hash);
	struct trace *earlier = map_get(&live->traces, hash);

	/* The earlier one knows of every remapping since the oldest of its blocks. */
	return earlier ? earlier : tally ? tally->trace : NULL;
}

/* The row for blocks of @trace, made if need be. @rows maps a trace to a row's number. */
static struct window_row *row_for(struct window *window, struct map *rows, struct trace *trace,
				  bool in_doubt)
{
	uint64_t key = (uintptr_t)trace + in_doubt, number = map_get_num(rows, key);

	if (!number) {
		window_add_row(window,
			       (struct window_row){ .trace = trace,
						    .in_doubt = in_doubt,
						    .last_in_use = process_was_gone(
							    trace->process, window->end_ns) });
		number = window->rows.len;
		map_put_num(rows, key, number);
	}
	return &window->rows.items[number - 1];
}

static bool is_block(const struct live_key *key)
{
	return key->addr != LIVE_HEAP && !(key->addr & LIVE_FREED);
}

static bool forget(struct live *live, const struct live_key *key)
{
	if (bpf_map_delete_elem(live->map_fd, key) < 0)
		return false;
	__atomic_fetch_sub(live->nr_entries, 1, __ATOMIC_RELAXED);
	return true;
}

/* This can lose a change that BPF makes meanwhile, but few processes that come here are probed. */
static bool forget_while_running(struct live *live, const struct live_key *key,
				 const struct live_block *block)
{
	struct live_key heap_key = { key->process, LIVE_HEAP };
	struct live_heap heap;

	if (!forget(live, key))
		return false;
	if (is_block(key) && bpf_map_lookup_elem(live->map_fd, &heap_key, &heap) == 0) {
		heap.blocks--;
		heap.bytes -= (__s64)block->bytes;
		heap.peak_bytes -= (__s64)block->bytes;
		bpf_map_update_elem(live->map_fd, &heap_key, &heap, BPF_EXIST);
	}
	return true;
}

static uint64_t process_hash(const struct live_key *key)
{
	return hash_bytes(&key->process, sizeof(key->process), 0);
}

/* Maps each process to the time of its peak. */
static void find_peaks(const struct live_snapshot *snapshot, struct map *peaks)
{
	for (size_t i = 0; i < snapshot->keys.len; i++)
		if (snapshot->keys.items[i].addr == LIVE_HEAP && snapshot->blocks.items[i].time_ns)
			map_put_num(peaks, process_hash(&snapshot->keys.items[i]),
				    snapshot->blocks.items[i].time_ns);
}

static bool is_in_peak(const struct map *peaks, const struct live_key *key,
		       const struct live_block *block)
{
	uint64_t peak_ns = map_get_num(peaks, process_hash(key));

	return is_block(key) ? block->time_ns <= peak_ns : block->time_ns == peak_ns;
}

static bool may_have_been_freed(const struct live *live, const struct trace *trace,
				const struct live_block *block)
{
	return block->time_ns < in_use_since_ns(trace->process) ||
	       (trace->head.phase && !heap_phase_is_whole(live->budgets, trace->head.phase));
}

/* False if the entry is of no further use. */
static bool add_entry(struct window *window, struct map *rows, struct trace *trace,
		      const struct live_key *key, const struct live_block *block, bool counts)
{
	struct window_row *row = row_for(window, rows, trace, block->time_ns >= trace->doubt_ns);

	if (counts) {
		row->in_use.count += block->count;
		row->in_use.bytes += block->bytes;
	}
	/* A copy's hash comes only once, so nothing more will be freed under it. */
	return !row->last_in_use && (counts || is_block(key) || !trace->copied);
}

static bool may_go_on(const struct live *live, const struct live_key *key,
		      const struct window *window)
{
	const struct process *process = processes_find(live->processes, (pid_t)key->process.pid);

	while (process && !same_process(&process->key, &key->process))
		process = process->older;
	return process && !process_was_gone(process, window->end_ns);
}

/* @in_use has the processes that still have entries. */
static void forget_heaps(struct live *live, const struct live_snapshot *snapshot,
			 const struct map *in_use, const struct window *window)
{
	vec_for_each(key, &snapshot->keys)
		if (key->addr == LIVE_HEAP && !map_get_num(in_use, process_hash(key)) &&
		    !may_go_on(live, key, window))
			forget(live, key);
}

void live_add_rows(struct live *live, const struct live_snapshot *snapshot, struct window *window)
{
	AUTO(map) struct map rows = {};
	AUTO(map) struct map peaks = {};
	AUTO(map) struct map in_use = {};
	struct map kept = {};
	uint64_t nr_blocks = 0;

	find_peaks(snapshot, &peaks);
	map_for_each(slot, &live->traces)
		if (!((struct trace *)slot->ptr)->copied)
			trace_check_remaps(slot->ptr);
	for (size_t i = 0; i < snapshot->keys.len; i++) {
		const struct live_key *key = &snapshot->keys.items[i];
		const struct live_block *block = &snapshot->blocks.items[i];
		struct trace *trace = trace_for(live, window, block->hash);

		if (key->addr == LIVE_HEAP)
			continue;
		nr_blocks += is_block(key);
		/* Newer blocks belong to the next window. An older one's stack was lost. */
		if (!trace && block->time_ns < window->start_ns && is_block(key)) {
			window->lost += forget_while_running(live, key, block);
		} else if (trace && may_have_been_freed(live, trace, block)) {
			forget_while_running(live, key, block);
		} else if (trace && !add_entry(window, &rows, trace, key, block,
					       !live->peaks || is_in_peak(&peaks, key, block))) {
			forget(live, key);
		} else {
			map_put_num(&in_use, process_hash(key), true);
			if (trace && !map_get(&kept, block->hash))
				map_put(&kept, block->hash, trace_ref(trace));
		}
	}
	forget_heaps(live, snapshot, &in_use, window);
	trace_map_fini(&live->traces);
	live->traces = kept;
	live->nr_blocks = nr_blocks;
}
