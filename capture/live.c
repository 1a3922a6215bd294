#include "capture/live.h"

#include <bpf/bpf.h>

#define BATCH 1024

static void drop_traces(struct map *traces)
{
	map_for_each(slot, traces)
		trace_unref(slot->ptr);
	map_fini(traces);
}

void live_fini(struct live *live)
{
	drop_traces(&live->traces);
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
	const struct tally *tally = map_get(&window->tallies, hash);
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

void live_add_rows(struct live *live, const struct live_snapshot *snapshot, struct window *window)
{
	AUTO(map) struct map rows = {};
	struct map kept = {};

	map_for_each(slot, &live->traces)
		if (!((struct trace *)slot->ptr)->copied)
			trace_check_remaps(slot->ptr);
	for (size_t i = 0; i < snapshot->keys.len; i++) {
		const struct live_block *block = &snapshot->blocks.items[i];
		struct trace *trace = trace_for(live, window, block->hash);

		if (!trace) {
			/* Newer blocks belong to the next window. An older one's stack was lost. */
			if (block->time_ns < window->start_ns &&
			    bpf_map_delete_elem(live->map_fd, &snapshot->keys.items[i]) == 0)
				window->lost++;
			continue;
		}

		if (trace->process->frees_missed) {
			bpf_map_delete_elem(live->map_fd, &snapshot->keys.items[i]);
			continue;
		}

		struct window_row *row =
			row_for(window, &rows, trace, block->time_ns >= trace->doubt_ns);

		row->in_use.count += block->count;
		row->in_use.bytes += block->bytes;
		if (row->last_in_use)
			bpf_map_delete_elem(live->map_fd, &snapshot->keys.items[i]);
		else if (!map_get(&kept, block->hash))
			map_put(&kept, block->hash, trace_ref(trace));
	}
	drop_traces(&live->traces);
	live->traces = kept;
	live->nr_blocks = snapshot->keys.len;
}
