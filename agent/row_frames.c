#include "agent/row_frames.h"

#include "bpf/abi/waits.h"
#include "capture/unwind.h"
#include "heap/callers.h"
#include "runtimes/perfmap/jit.h"

/* The label's value, and the leaf frame that shows it where labels are not seen. */
static const struct {
	const char *label, *frame;
} wait_names[NR_WAIT_REASONS] = {
	[WAIT_SLEEP] = { "sleep", "[sleep]" },
	[WAIT_IO] = { "io", "[io]" },
	[WAIT_UNINTERRUPTIBLE] = { "uninterruptible", "[uninterruptible]" },
	[WAIT_STOPPED] = { "stopped", "[stopped]" },
	[WAIT_RUNQUEUE] = { "runqueue", "[runqueue]" },
	[WAIT_THROTTLED] = { "throttled", "[throttled]" },
};

const char *row_wait_reason(const struct trace_head *head)
{
	return wait_names[wait_reason_of(head)].label;
}

static void add_marker(struct row_frames *out, const char *text)
{
	out->items[out->len++] = (struct typed_frame){ FRAME_TYPE_MARKER, .text = text };
}

/* A walk by frame pointers alone cannot tell that it has reached a root. */
static bool ends_at_root(const struct trace *trace)
{
	if (!trace->head.nr_user)
		return false;

	uint64_t addr = trace_user_frames(trace)[trace->head.nr_user - 1];
	const struct mapping *mapping = trace_mapping(trace, addr);
	const struct index *index = mapping_index(mapping);
	struct unwind_rows rows = { .file_off = mapping_file_off(mapping, addr) };

	if (index)
		rows.table =
			index_rows(index, (uint32_t)(rows.file_off >> GRANULE_SHIFT), &rows.size);
	return unwind_find_rule(&rows).kind == UNWIND_ROOT;
}

/* *@next is the first of the trace's generated frames that has not been passed. */
static void add_machine_frame(const struct window_row *row, size_t nth, size_t *next,
			      struct row_frames *out)
{
	const struct trace *trace = row->trace;
	const struct generated *generated = trace->generated;
	struct typed_frame *frame = &out->items[out->len++];

	for (; generated && *next < generated->len && generated->names[*next].frame <= nth;
	     ++*next) {
		if (generated->names[*next].frame == nth) {
			*frame = (struct typed_frame){ FRAME_TYPE_GENERATED,
						       .runtime = generated->runtime,
						       .name = generated->names[*next].name };
			return;
		}
	}

	uint64_t addr = trace_user_frames(trace)[nth];
	const struct mapping *mapping = trace_mapping(trace, addr);
	struct jit_times times = { trace->head.time_ns, MAX(trace->head.time_ns, row->last_ns) };
	const char *name = jit_may_name(mapping) ? jit_name(trace->process, addr, times) : NULL;

	if (name)
		*frame = (struct typed_frame){ FRAME_TYPE_PERF_MAP, .text = name };
	else
		*frame = (struct typed_frame){ FRAME_TYPE_NATIVE, addr, .mapping = mapping };
}

static void add_user_frames(const struct window_row *row, size_t first, size_t nr_user,
			    struct row_frames *out)
{
	const struct trace *trace = row->trace;
	const struct interpreted *calls = out->end == STACK_COARSENED ? NULL : trace->interpreted;
	struct woven_frame frames[MAX_WOVEN_FRAMES];
	size_t count = interpreted_weave(calls, first, nr_user, &out->end, frames), generated = 0;

	for (const struct woven_frame *it = frames; it < frames + count; it++) {
		if (it->kind == WOVEN_NATIVE)
			add_machine_frame(row, it->nth, &generated, out);
		else if (it->kind == WOVEN_CALL)
			out->items[out->len++] =
				(struct typed_frame){ FRAME_TYPE_INTERPRETED,
						      .runtime = trace->interpreted->runtime,
						      .call = &trace->interpreted->calls[it->nth] };
		else
			add_marker(out, FRAME_GAP);
	}
}

void row_frames_list(const struct window_row *row, enum row_detail detail, bool is_of_heap,
		     struct row_frames *out)
{
	const struct trace *trace = row->trace;
	const struct trace_head head = detail == DETAIL_WHOLE ?
					       trace->head :
					       trace_coarse_head(trace, detail == DETAIL_LEAF);
	size_t nr_user =
		row->in_doubt ? MIN(trace->frames_beyond_doubt, head.nr_user) : head.nr_user;
	bool is_wait = trace->head.kind == SAMPLE_OFFCPU;

	out->len = 0;
	out->end = row->in_doubt && detail == DETAIL_WHOLE ? STACK_REMAPPED : head.end;
	if (out->end == STACK_STUCK && ends_at_root(trace))
		out->end = STACK_WHOLE;
	if (is_wait)
		add_marker(out, wait_names[wait_reason_of(&trace->head)].frame);
	/* Every kernel frame is a return address, but the first of a running thread. */
	for (size_t i = 0; i < head.nr_kernel; i++)
		out->items[out->len++] = (struct typed_frame){
			FRAME_TYPE_KERNEL,
			trace->frames[i] - (i > 0 || is_wait || head.kind == SAMPLE_WAKER)
		};
	add_user_frames(row, is_of_heap ? callers_first_frame(trace, nr_user) : 0, nr_user, out);
	if (!out->len && out->end == STACK_WHOLE)
		out->end = STACK_STUCK;
	if (out->end != STACK_WHOLE)
		add_marker(out, FRAME_TRUNCATED);
}
