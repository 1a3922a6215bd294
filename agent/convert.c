#include "agent/convert.h"

#include "base/alloc.h"
#include "base/text.h"
#include "capture/unwind.h"
#include "heap/callers.h"
#include "runtimes/interpreted.h"

const enum profile_kind convert_profile_kinds[NR_SAMPLE_KINDS] = {
	[SAMPLE_CPU] = PROFILE_CPU,
	[SAMPLE_ALLOC] = PROFILE_MEMORY,
	[SAMPLE_FAULT] = PROFILE_FAULTS,
	[SAMPLE_OFFCPU] = PROFILE_OFFCPU,
};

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

/* More than a frame takes in a profile, with names and inlined calls that no other frame shares. */
#define MOST_FRAME_BYTES 2048

enum detail {
	DETAIL_WHOLE,
	DETAIL_LEAF,
	DETAIL_NONE,
};

struct stack {
	uint32_t locations[MAX_KERNEL_FRAMES + MAX_WOVEN_FRAMES + 2];
	size_t len;
	bool named;
	enum stack_end end;
};

static void push(struct stack *stack, struct symbolized frame)
{
	stack->locations[stack->len++] = frame.location;
	stack->named &= frame.named;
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

static struct symbolized name_user_frame(struct symbolizer *symbolizer, const struct jit *jit,
					 const struct trace *trace, uint64_t addr)
{
	const struct mapping *mapping = trace_mapping(trace, addr);
	const char *name = jit_may_name(mapping) ?
				   jit_name(jit, trace->process, addr, trace->head.time_ns) :
				   NULL;

	return name ? symbolizer_generated(symbolizer, name) :
		      symbolizer_user(symbolizer, mapping, addr);
}

static struct symbolized name_call(struct symbolizer *symbolizer,
				   const struct interpreted *interpreted, size_t nth)
{
	const struct interpreted_call *call = &interpreted->calls[nth];
	struct index_frame frame = { "", "", call->line };

	if (call->symbol) {
		frame.name = call->symbol->name;
		frame.file = call->symbol->file;
	}
	return symbolizer_interpreted(symbolizer, interpreted->runtime->name, &frame);
}

static void name_user_stack(struct symbolizer *symbolizer, const struct jit *jit,
			    const struct trace *trace, size_t first, size_t nr_user,
			    struct stack *stack)
{
	const struct interpreted *calls = stack->end == STACK_COARSENED ? NULL : trace->interpreted;
	const uint64_t *user = trace_user_frames(trace);
	struct woven_frame frames[MAX_WOVEN_FRAMES];
	size_t count = interpreted_weave(calls, first, nr_user, &stack->end, frames);

	for (const struct woven_frame *it = frames; it < frames + count; it++) {
		if (it->kind == WOVEN_NATIVE)
			push(stack, name_user_frame(symbolizer, jit, trace, user[it->nth]));
		else if (it->kind == WOVEN_CALL)
			push(stack, name_call(symbolizer, trace->interpreted, it->nth));
		else
			stack->locations[stack->len++] =
				symbolizer_marker(symbolizer, SYMBOLIZER_GAP);
	}
}

static void name_stack(struct symbolizer *symbolizer, const struct convert_options *options,
		       const struct window_row *row, enum detail detail, struct stack *stack)
{
	const struct trace *trace = row->trace;
	const struct trace_head head = detail == DETAIL_WHOLE ?
					       trace->head :
					       trace_coarse_head(trace, detail == DETAIL_LEAF);
	size_t nr_user =
		row->in_doubt ? MIN(trace->frames_beyond_doubt, head.nr_user) : head.nr_user;
	bool is_wait = trace->head.kind == SAMPLE_OFFCPU;
	bool is_of_heap = trace->head.kind == SAMPLE_ALLOC ||
			  (trace->head.kind == SAMPLE_FAULT && options->faults_are_growth);
	size_t first = is_of_heap ? callers_first_frame(trace, nr_user) : 0;

	stack->len = 0;
	stack->named = head.end != STACK_COARSENED || head.nr_kernel || head.nr_user;
	stack->end = row->in_doubt && detail == DETAIL_WHOLE ? STACK_REMAPPED : head.end;
	if (stack->end == STACK_STUCK && ends_at_root(trace))
		stack->end = STACK_WHOLE;
	if (is_wait)
		stack->locations[stack->len++] = symbolizer_marker(
			symbolizer, wait_names[wait_reason_of(&trace->head)].frame);
	/* Every kernel frame is a return address, but the first of a running thread. */
	for (size_t i = 0; i < head.nr_kernel; i++)
		push(stack, symbolizer_kernel(symbolizer, trace->frames[i] - (i > 0 || is_wait)));
	name_user_stack(symbolizer, options->jit, trace, first, nr_user, stack);
	if (!stack->len && stack->end == STACK_WHOLE)
		stack->end = STACK_STUCK;
	if (stack->end != STACK_WHOLE)
		stack->locations[stack->len++] =
			symbolizer_marker(symbolizer, SYMBOLIZER_TRUNCATED);
}

struct sample_labels {
	struct profile_label *items;
	size_t len, cap;
};

static void cleanup_sample_labels(struct sample_labels *labels)
{
	vec_fini(labels);
}

static void add_program_labels(struct profile *profile, const struct trace *trace,
			       const struct labels *ours, struct series_budget *budget,
			       struct sample_labels *out)
{
	AUTO(labels) struct labels labels = {};

	program_labels_make(trace->labels, ours, budget, &labels);
	vec_for_each(label, &labels)
		vec_push(out, profile_label_str(profile, label->key, label->value));
}

/* False if the sample turns out to be of a process that is not to be profiled. */
static bool make_labels(struct profile *profile, const struct trace *trace,
			const struct convert_options *options, enum detail detail,
			struct sample_labels *out)
{
	struct discovery *discovery = options->discovery;
	static const struct labels none;
	char comm[NAME_SIZE + 1] = "", thread_name[NAME_SIZE + 1] = "";

	if (trace->head.flags & TRACE_EXCLUDED)
		return false;

	const struct labels *found =
		discovery ? discovery_labels(discovery, trace->process, &trace->head) : &none;

	if (!found)
		return false;
	memcpy(comm, trace->head.comm, NAME_SIZE);
	memcpy(thread_name, trace->head.thread_name, NAME_SIZE);
	if (!trace->is_shared)
		vec_push(out, profile_label_num(profile, PROFILE_LABEL_PID, trace->process->pid));
	vec_push(out, profile_label_str(profile, PROFILE_LABEL_COMM, comm));
	vec_push(out, profile_label_str(profile, PROFILE_LABEL_THREAD, thread_name));
	if (trace->head.kind == SAMPLE_ALLOC && !(trace->head.flags & TRACE_GO_HEAP) &&
	    trace->process->in_use_since_ns == IN_USE_UNKNOWN)
		vec_push(out, profile_label_str(profile, PROFILE_LABEL_IN_USE, "unknown"));
	if (trace->head.kind == SAMPLE_OFFCPU)
		vec_push(out, profile_label_str(profile, PROFILE_LABEL_WAIT,
						wait_names[wait_reason_of(&trace->head)].label));
	vec_for_each(label, found)
		vec_push(out, profile_label_str(profile, label->key, label->value));
	if (trace->labels && detail == DETAIL_WHOLE)
		add_program_labels(profile, trace, found, options->series_budget, out);
	return true;
}

static int64_t whole_count(struct amount amount)
{
	return (int64_t)((amount.count + COUNT_ONE / 2) >> COUNT_SHIFT);
}

static void add_row(struct symbolizer *symbolizer, const struct window_row *row,
		    const struct convert_options *options, enum detail detail,
		    struct kind_stats *stats)
{
	struct profile *profile = symbolizer->profile;
	struct amount in_use =
		options->more_to_come && !row->last_in_use ? (struct amount){} : row->in_use;
	int64_t count = whole_count(row->taken);
	int64_t values[PROFILE_KIND_MAX_TYPES] = { count, (int64_t)row->taken.bytes,
						   whole_count(in_use), (int64_t)in_use.bytes };
	AUTO(sample_labels) struct sample_labels labels = {};
	struct stack stack;

	if (!row->taken.count && !in_use.count)
		return;
	if (!make_labels(profile, row->trace, options, detail, &labels)) {
		stats->excluded += count;
		return;
	}
	if (profile->kind == PROFILE_CPU)
		values[1] = count * profile->period;
	if (profile->kind == PROFILE_FAULTS)
		values[0] = count * profile->period;
	name_stack(symbolizer, options, row, detail, &stack);
	profile_add_sample(profile, &(struct profile_sample){
					    .locations = stack.locations,
					    .nr_locations = stack.len,
					    .labels = labels.items,
					    .nr_labels = labels.len,
					    .values = values,
				    });
	stats->samples += count;
	stats->by_end[stack.end] += count;
	stats->named += stack.named ? count : 0;
	stats->walked_in_kernel +=
		row->trace->copied || (row->trace->head.flags & TRACE_GO_HEAP) ? 0 : count;
}

/* pprof takes the first mapping for the program. Make that the one of the heaviest stack. */
static void add_main_mapping(struct symbolizer *symbolizer, const struct window *window,
			     enum sample_kind kind)
{
	const struct mapping *best = NULL;
	uint64_t best_count = 0;

	vec_for_each(row, &window->rows) {
		const struct trace *trace = row->trace;
		const char *exe_path = trace->process->space->exe_path;

		if (trace->head.kind != kind || !exe_path || row->taken.count <= best_count)
			continue;
		for (size_t i = 0; i < trace->nr_mappings; i++) {
			if (strcmp(trace->mappings[i]->path, exe_path) == 0) {
				best = trace->mappings[i];
				best_count = row->taken.count;
			}
		}
	}
	if (best)
		symbolizer_mapping(symbolizer, best);
}

void convert_prepare(const struct window *window, struct jit *jit)
{
	vec_for_each(row, &window->rows)
		for (size_t i = 0; i < row->trace->nr_mappings; i++)
			if (jit_may_name(row->trace->mappings[i]))
				jit_update(jit, row->trace->process, window->end_ns);
}

static void demangle_names(struct symbolizer *symbolizer, const struct window *window,
			   enum sample_kind kind, uint32_t budget_ms)
{
	vec_for_each(row, &window->rows) {
		const struct trace *trace = row->trace;
		const uint64_t *user = trace_user_frames(trace);

		for (size_t i = 0; trace->head.kind == kind && i < trace->head.nr_user; i++)
			symbolizer_expect(symbolizer, trace_mapping(trace, user[i]), user[i]);
	}
	demangler_run(symbolizer->options.demangler, budget_ms);
}

/* Each kind that has rows gets an equal part. UINT64_MAX if none could fill its part. */
static uint64_t bytes_for_each_kind(const struct window *window, uint64_t max_bytes,
				    struct profile *const *profiles)
{
	uint64_t most[NR_SAMPLE_KINDS] = {}, largest = 0, nr_kinds = 0;

	vec_for_each(row, &window->rows)
		most[row->trace->head.kind] +=
			trace_size(row->trace) / sizeof(uint64_t) * MOST_FRAME_BYTES;
	for (enum sample_kind kind = 0; kind < NR_SAMPLE_KINDS; kind++) {
		if (!most[kind])
			continue;
		nr_kinds++;
		largest = MAX(largest,
			      most[kind] + profile_bytes(profiles[convert_profile_kinds[kind]]));
	}
	return nr_kinds && largest > max_bytes / nr_kinds / 2 ? max_bytes / nr_kinds : UINT64_MAX;
}

static void add_rows(struct symbolizer *symbolizer, const struct window *window,
		     enum sample_kind kind, const struct convert_options *options,
		     uint64_t max_bytes, struct kind_stats *stats)
{
	AUTO(map) struct map whole = {}; /* the copies of one stack are rows of their own */

	vec_for_each(row, &window->rows) {
		if (row->trace->head.kind != kind)
			continue;

		uint64_t bytes = profile_bytes(symbolizer->profile);
		enum detail detail = bytes < max_bytes ? DETAIL_LEAF : DETAIL_NONE;

		if (bytes < max_bytes / 4 * 3 || map_get(&whole, (uintptr_t)row->trace))
			detail = DETAIL_WHOLE;
		if (detail == DETAIL_WHOLE && row->trace->copied && max_bytes != UINT64_MAX)
			map_put(&whole, (uintptr_t)row->trace, row->trace);
		add_row(symbolizer, row, options, detail, stats);
	}
}

void convert_window(struct window *window, const struct convert_options *options,
		    struct profile *const profiles[NR_PROFILE_KINDS], struct stats *stats)
{
	uint64_t max_bytes = bytes_for_each_kind(window, options->max_profile_bytes, profiles);

	if (max_bytes != UINT64_MAX)
		window_sort_rows(window);
	for (enum sample_kind kind = 0; kind < NR_SAMPLE_KINDS; kind++) {
		AUTO(symbolizer) struct symbolizer symbolizer = {};
		struct profile *profile = profiles[convert_profile_kinds[kind]];

		if (!profile)
			continue;
		symbolizer_init(&symbolizer, &options->symbolizer, profile);
		demangle_names(&symbolizer, window, kind, options->demangle_budget_ms);
		add_main_mapping(&symbolizer, window, kind);
		add_rows(&symbolizer, window, kind, options, max_bytes, &stats->kinds[kind]);
	}
	demangler_trim(options->symbolizer.demangler);
	stats->labels_kept_local = options->series_budget->refused;
	series_budget_renew(options->series_budget, window->end_ns);
	stats->windows++;
	stats->lost_in_window += window->lost;
}

void convert_finish_memory(struct profile *profile)
{
	bool some_unknown = false;

	for (size_t i = 0; i < profile_nr_samples(profile) && !some_unknown; i++) {
		struct profile_sample sample = profile_sample(profile, i);

		some_unknown = profile_sample_label(profile, &sample, PROFILE_LABEL_IN_USE);
	}
	if (some_unknown &&
	    !profile_total(profile, (size_t)profile_find_type(profile, "inuse_objects")))
		profile_drop_snapshots(profile);
}
