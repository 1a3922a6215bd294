#include "agent/convert.h"

#include "agent/asides/wakers.h"
#include "agent/row_frames.h"
#include "base/alloc.h"
#include "base/text.h"
#include "capture/in_use.h"
#include "profile/wait_class.h"
#include "runtimes/hotspot/class_names.h"

const enum profile_kind convert_profile_kinds[NR_SAMPLE_KINDS] = {
	[SAMPLE_CPU] = PROFILE_CPU,
	[SAMPLE_ALLOC] = PROFILE_MEMORY,
	[SAMPLE_FAULT] = PROFILE_FAULTS,
	[SAMPLE_OFFCPU] = PROFILE_OFFCPU,
};

/* More than a frame takes in a profile, with names and inlined calls that no other frame shares. */
#define MOST_FRAME_BYTES 2048

/* The rows of one kind, on their way into its profile. */
struct conversion {
	const struct window *window;
	const struct convert_options *options;
	enum sample_kind kind;
	struct profile *profile;
	struct kind_stats *stats;
	struct map label_sets; /* by label_key_of(): the set's id plus one, or NO_LABEL_SET */
	bool has_demangled;
	const struct wakers *wakers;
	struct wait_classifier classifier;
	struct row_frames frames;
	uint32_t locations[ARRAY_SIZE(((struct row_frames *)0)->items)];
};

#define NO_LABEL_SET UINT64_MAX

/* One run of the demangler serves the whole window, and most windows need none. */
static void demangle_all(struct conversion *c)
{
	vec_for_each(row, &c->window->rows) {
		const struct trace *trace = row->trace;

		for (size_t i = 0; trace->head.kind == c->kind && i < trace->head.nr_user; i++) {
			uint64_t addr = trace_user_frames(trace)[i];

			dictionary_expect(
				c->options->dictionary,
				&(struct typed_frame){ FRAME_TYPE_NATIVE, addr,
						       .mapping = trace_mapping(trace, addr) });
		}
	}
	dictionary_demangle(c->options->dictionary, c->options->demangle_budget_ms);
	c->has_demangled = true;
}

/*
 * Fills in the locations of the frames. True if there is code among them, and all of it has names.
 */
static bool locate_frames(struct conversion *c)
{
	struct dictionary *dictionary = c->options->dictionary;
	bool all_named = true, has_code = c->frames.end != STACK_COARSENED;

	for (size_t i = 0; i < c->frames.len; i++) {
		const struct typed_frame *frame = &c->frames.items[i];
		struct symbolized found;

		if (!dictionary_find(dictionary, frame, &found)) {
			if (!c->has_demangled && dictionary_expect(dictionary, frame))
				demangle_all(c);
			found = dictionary_add(dictionary, frame);
		}
		c->locations[i] = found.location;
		all_named &= found.named;
		has_code |= frame->type != FRAME_TYPE_MARKER;
	}
	return all_named && has_code;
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

/* There are too many classes for each to be a series. */
static void add_class_label(struct profile *profile, const struct program_label *label,
			    struct sample_labels *out)
{
	AUTO(free) char *raw = xstrndup(label->value, sizeof(label->value));
	AUTO(free) char *name = class_name_readable(raw);

	vec_push(out, profile_label_str(profile, PROFILE_LABEL_CLASS, name));
	vec_push(out, profile_label_str(profile, PROFILE_LABEL_LOCAL, PROFILE_LABEL_CLASS));
}

/* False if the sample turns out to be of a process that is not to be profiled. */
static bool make_labels(struct profile *profile, const struct trace *trace,
			const struct convert_options *options, enum row_detail detail,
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
	    in_use_since_ns(trace->process) == IN_USE_UNKNOWN)
		vec_push(out, profile_label_str(profile, PROFILE_LABEL_IN_USE, "unknown"));
	if (trace->head.kind == SAMPLE_OFFCPU)
		vec_push(out, profile_label_str(profile, PROFILE_LABEL_WAIT,
						row_wait_reason(&trace->head)));
	vec_for_each(label, found)
		vec_push(out, profile_label_str(profile, label->key, label->value));
	if (trace->labels && trace->head.flags & TRACE_JAVA_HEAP)
		add_class_label(profile, trace->labels->labels, out);
	else if (trace->labels && detail == DETAIL_WHOLE)
		add_program_labels(profile, trace, found, options->series_budget, out);
	return true;
}

static int64_t whole_count(struct amount amount)
{
	return (int64_t)((amount.count + COUNT_ONE / 2) >> COUNT_SHIFT);
}

/* Equal for the traces that make_labels() treats alike, if they have no labels of the program's. */
static uint64_t label_key_of(const struct trace *trace)
{
	const struct trace_head *head = &trace->head;
	uint64_t key = hash_combine((uintptr_t)trace->process,
				    (uint64_t)head->flags << 1 | trace->is_shared);

	key = hash_bytes(head->comm, NAME_SIZE, hash_combine(key, head->cgroup));
	return hash_bytes(head->thread_name, NAME_SIZE, key);
}

static void add_wait_labels(const struct conversion *c, const struct trace *trace,
			    enum wait_class on, struct sample_labels *out)
{
	AUTO(labels) struct labels labels = {};

	labels_set(&labels, PROFILE_LABEL_WAIT_ON, wait_class_names[on]);
	wakers_label(c->wakers, &trace->head, &labels);
	vec_for_each(label, &labels)
		vec_push(out, profile_label_str(c->profile, label->key, label->value));
}

/* A wait's frames must have been located. */
static uint64_t label_set_of(struct conversion *c, const struct trace *trace,
			     enum row_detail detail)
{
	bool is_wait = c->kind == SAMPLE_OFFCPU;
	enum wait_class on =
		is_wait ? wait_class_of_stack(&c->classifier, c->profile, c->locations,
					      c->frames.len, row_wait_reason(&trace->head)) :
			  WAIT_ON_OTHER;
	uint64_t key = hash_combine(label_key_of(trace), (uint64_t)trace->head.waker << 32 | on);
	uint64_t set = trace->labels ? 0 : map_get_num(&c->label_sets, key);
	AUTO(sample_labels) struct sample_labels labels = {};

	if (set)
		return set;
	set = NO_LABEL_SET;
	if (make_labels(c->profile, trace, c->options, detail, &labels)) {
		if (is_wait)
			add_wait_labels(c, trace, on, &labels);
		set = (uint64_t)profile_add_label_set(c->profile, labels.items, labels.len) + 1;
	}
	if (!trace->labels)
		map_put_num(&c->label_sets, key, set);
	return set;
}

static void add_row(struct conversion *c, const struct window_row *row, enum row_detail detail)
{
	struct profile *profile = c->profile;
	struct kind_stats *stats = c->stats;
	struct amount in_use =
		c->options->more_to_come && !row->last_in_use ? (struct amount){} : row->in_use;
	int64_t count = whole_count(row->taken);
	int64_t values[PROFILE_KIND_MAX_TYPES] = { count, (int64_t)row->taken.bytes,
						   whole_count(in_use), (int64_t)in_use.bytes };

	if (!row->taken.count && !in_use.count)
		return;
	row_frames_list(row, detail,
			c->kind == SAMPLE_ALLOC ||
				(c->kind == SAMPLE_FAULT && c->options->faults_are_growth),
			&c->frames);

	bool is_named = locate_frames(c);
	uint64_t label_set = label_set_of(c, row->trace, detail);

	if (label_set == NO_LABEL_SET) {
		stats->excluded += count;
		return;
	}
	if (profile->kind == PROFILE_CPU)
		values[1] = count * profile->period;
	if (profile->kind == PROFILE_FAULTS)
		values[0] = count * profile->period;
	stats->named += is_named ? count : 0;
	profile_add_row(profile, c->locations, c->frames.len, (uint32_t)label_set - 1, values);
	stats->samples += count;
	stats->by_end[c->frames.end] += count;
	if (!row->trace->copied && row->trace->head.end != STACK_NO_ROOM &&
	    !(row->trace->head.flags & TRACE_GO_HEAP))
		stats->walked_in_kernel += count;
}

/* pprof takes the first mapping for the program. Make that the one of the heaviest stack. */
static void add_main_mapping(struct dictionary *dictionary, const struct window *window,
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
		dictionary_add_mapping(dictionary, best);
}

void convert_prepare(const struct window *window, struct jit *jit)
{
	vec_for_each(row, &window->rows)
		for (size_t i = 0; i < row->trace->nr_mappings; i++)
			if (jit_may_name(row->trace->mappings[i]))
				jit_update(jit, row->trace->process, window->end_ns);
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

static void add_rows(struct conversion *c, uint64_t max_bytes)
{
	AUTO(map) struct map whole = {}; /* the copies of one stack are rows of their own */

	vec_for_each(row, &c->window->rows) {
		if (row->trace->head.kind != c->kind)
			continue;

		uint64_t bytes = profile_bytes(c->profile);
		enum row_detail detail = bytes < max_bytes ? DETAIL_LEAF : DETAIL_NONE;

		if (bytes < max_bytes / 4 * 3 || map_get(&whole, (uintptr_t)row->trace))
			detail = DETAIL_WHOLE;
		if (detail == DETAIL_WHOLE && row->trace->copied && max_bytes != UINT64_MAX)
			map_put(&whole, (uintptr_t)row->trace, row->trace);
		add_row(c, row, detail);
	}
}

void convert_window(struct window *window, const struct convert_options *options,
		    struct profile *const profiles[NR_PROFILE_KINDS], struct stats *stats)
{
	uint64_t max_bytes = bytes_for_each_kind(window, options->max_profile_bytes, profiles);
	AUTO(wakers) struct wakers wakers = {};

	if (max_bytes != UINT64_MAX)
		window_sort_rows(window);
	if (profiles[PROFILE_OFFCPU])
		wakers_describe(&wakers, window, options);
	for (enum sample_kind kind = 0; kind < NR_SAMPLE_KINDS; kind++) {
		struct profile *profile = profiles[convert_profile_kinds[kind]];

		if (!profile)
			continue;

		struct conversion c = {
			window, options, kind, profile, &stats->kinds[kind], .wakers = &wakers
		};

		dictionary_begin(options->dictionary, profile);
		add_main_mapping(options->dictionary, window, kind);
		add_rows(&c, max_bytes);
		dictionary_end(options->dictionary);
		map_fini(&c.label_sets);
		cleanup_wait_classifier(&c.classifier);
	}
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
