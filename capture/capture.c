#include "capture/capture.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "capture/cgroup.h"
#include "capture/exclusions.h"
#include "capture/finisher.h"
#include "capture/live.h"
#include "capture/ring.h"
#include "capture/sampler.h"

/* A probe that is preempted inside a window holds up its close, but no longer than this. */
#define WRITER_WAIT_NS (500 * NS_PER_MS)
#define RECHECK_NS NS_PER_MS
#define PATIENCE_STEP_NS (100 * NS_PER_MS)
/* When process events fill this much of a buffer between two looks, look more often. */
#define BUSY_EVENTS_PERCENT 10

/* A window from its close until it is handed over. */
struct closed {
	struct window *window;
	uint64_t ring_end; /* its records lie before this; 0 while it has writers */
	bool drained;
	struct live_snapshot live;
};

struct capture {
	struct capture_options options;
	struct probes *probes;
	struct processes *processes;
	struct sideband *sideband;
	struct sampler *sampler;
	struct finisher *finisher;
	struct ring ring;
	struct tables tables;
	struct pool pool;
	struct live live;

	struct window *open;
	VEC(struct closed) closed; /* oldest first; all but the last are drained */
	uint64_t deadline_ns;
	uint64_t events_due_ns; /* until then, process events do not wake us */
	bool ring_stalled;
};

DEFINE_AUTO(capture)

static void process_changed(void *ctx, struct process *process, enum process_change change)
{
	struct capture *capture = ctx;

	tables_process_changed(&capture->tables, process, change);
	if (capture->options.process_changed)
		capture->options.process_changed(capture->options.ctx, process, change);
}

static void process_sampled(void *ctx, struct process *process)
{
	struct capture *capture = ctx;

	if (capture->options.process_sampled)
		capture->options.process_sampled(capture->options.ctx, process);
}

static enum admission admit(void *ctx, struct process *process, const struct trace_head *sample)
{
	struct capture *capture = ctx;

	return capture->options.admit(capture->options.ctx, process, sample);
}

void capture_exclude(struct capture *capture, uint64_t key)
{
	exclusions_add(capture->probes, key);
}

void capture_clear_exclusions(struct capture *capture)
{
	exclusions_clear(capture->probes);
}

void capture_catch_up(struct capture *capture)
{
	uint64_t overflows = sideband_overflows(capture->sideband);
	bool busy = sideband_drain(capture->sideband) >= BUSY_EVENTS_PERCENT;

	capture->events_due_ns = sideband_drained_ns(capture->sideband) +
				 capture->options.event_pause_ns / (busy ? 10 : 1);
	if (sideband_overflows(capture->sideband) != overflows)
		log_warn("process events came too fast and some were lost; reading /proc again");
}

static void catch_up(void *capture)
{
	capture_catch_up(capture);
}

int capture_new(const struct capture_options *options, struct capture **out, struct error *err)
{
	AUTO(capture) struct capture *capture = xcalloc(1, sizeof(*capture));

	capture->options = *options;
	capture->deadline_ns = UINT64_MAX;
	if (probes_load(&options->probes, &capture->probes, err) < 0)
		return error_code(err);

	struct probes *probes = capture->probes;

	capture->tables.probes = probes;
	capture->live.map_fd = probes->live_map;
	capture->live.totals = probes->live_totals;
	capture->live.peaks = options->probes.heap_peaks;
	pool_init(&capture->pool, probes);
	capture->processes = processes_new(&(struct processes_options){
		.files = options->files,
		.workers = options->workers,
		.track_all = !options->probes.by_pid || options->probes.nr_cgroups,
		/* A child that is out of scope still inherits breakpoints. */
		.track_children = options->probes.follow_forks || options->probes.heap,
		.changed = process_changed,
		.admit = options->admit ? admit : NULL,
		.sampled = process_sampled,
		.catch_up = catch_up,
		.ctx = capture,
	});
	if (ring_init(&capture->ring, probes->ring_map, probes->ring_bytes, err) < 0 ||
	    sideband_start(probes->nr_cpus, capture->processes, &capture->sideband, err) < 0)
		return error_code(err);
	capture->finisher = finisher_new(&(struct finisher_options){
		.processes = capture->processes,
		.sideband = capture->sideband,
		.tables = options->copy_only ? NULL : &capture->tables,
		.pool = &capture->pool,
		.nr_scratch = probes->nr_scratch,
		.max_held_bytes = options->max_held_bytes,
	});
	capture->open = window_new(0, clock_mono_ns());
	*out = TAKE(capture);
	return 0;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	sampler_free(capture->sampler);
	finisher_free(capture->finisher);
	vec_for_each(closed, &capture->closed) {
		window_free(closed->window);
		live_snapshot_fini(&closed->live);
	}
	vec_fini(&capture->closed);
	window_free(capture->open);
	live_fini(&capture->live);
	sideband_free(capture->sideband);
	processes_free(capture->processes);
	pool_fini(&capture->pool);
	ring_fini(&capture->ring);
	probes_free(capture->probes);
	free(capture);
}

struct probes *capture_probes(struct capture *capture)
{
	return capture->probes;
}

struct processes *capture_processes(struct capture *capture)
{
	return capture->processes;
}

void capture_choose_pid(struct capture *capture, pid_t pid, bool is_command)
{
	struct process *process = processes_at(capture->processes, pid, clock_mono_ns());

	probes_choose_pid(capture->probes, pid, is_command);
	if (!is_command)
		processes_load(capture->processes, process);
}

void capture_prefetch(struct capture *capture, const struct mapping *mapping)
{
	if (mapping_index(mapping) && !capture->options.copy_only)
		pool_prefetch(&capture->pool, objfile_serial(mapping->file), mapping_index(mapping),
			      0);
}

int capture_start_sampling(struct capture *capture, struct error *err)
{
	const struct capture_options *options = &capture->options;

	return sampler_start(capture->probes, options->probes.cpu ? options->period_ns : 0,
			     options->probes.faults ? options->fault_period : 0, &capture->sampler,
			     err);
}

void capture_stop_sampling(struct capture *capture)
{
	sampler_free(TAKE(capture->sampler));
}

int capture_set_period(struct capture *capture, uint64_t period_ns, struct error *err)
{
	struct sampler *old = capture->sampler;
	uint64_t old_period_ns = capture->options.period_ns;

	if (!old || period_ns == old_period_ns)
		return 0;
	capture->options.period_ns = period_ns;
	if (capture_start_sampling(capture, err) < 0) {
		capture->options.period_ns = old_period_ns;
		return error_code(err);
	}
	sampler_free(old);
	return 0;
}

/* The closed window that can still get records, or NULL. */
static struct closed *draining(const struct capture *capture)
{
	struct closed *last =
		capture->closed.len ? &capture->closed.items[capture->closed.len - 1] : NULL;

	return last && !last->drained ? last : NULL;
}

static void take_record(void *ctx, const void *data, size_t len)
{
	struct capture *capture = ctx;
	const struct trace_head *head = data;

	if (len == sizeof(struct page_record) && head->type == RECORD_PAGE) {
		finisher_take_page(capture->finisher, data);
	} else if (len == sizeof(struct notice_record) && head->type == RECORD_NOTICE) {
		if (capture->options.notice)
			capture->options.notice(capture->options.ctx, data);
	} else if (len >= offsetof(struct cgroup_record, names) && head->type == RECORD_CGROUP) {
		const struct cgroup_record *record = data;
		AUTO(free) char *path = cgroup_path_of_record(record, len);

		if (path && capture->options.cgroup_seen)
			capture->options.cgroup_seen(capture->options.ctx, record->id, path);
	} else if (len >= sizeof(*head) && head->type == RECORD_TRACE) {
		struct closed *closed = draining(capture);
		bool is_late = closed && head->epoch == closed->window->epoch;

		if (head->time_ns >= sideband_drained_ns(capture->sideband))
			capture_catch_up(capture);
		finisher_take_trace(capture->finisher, is_late ? closed->window : capture->open,
				    head, len);
	}
}

static bool read_ring(struct capture *capture, uint64_t end)
{
	capture->ring_stalled = !ring_read(&capture->ring, end, take_record, capture);
	return !capture->ring_stalled;
}

static bool has_writers(const struct probes *probes, uint32_t epoch)
{
	for (uint32_t cpu = 0; cpu < probes->nr_cpus; cpu++)
		if (__atomic_load_n(&probes->cpus[cpu].writers[epoch % 2], __ATOMIC_SEQ_CST))
			return true;
	return false;
}

/* Reads a closed window's counts, once its writers have left and its records are in. */
static void drain(struct capture *capture, struct closed *closed, bool force)
{
	const struct probes *probes = capture->probes;
	struct window *window = closed->window;

	if (!closed->ring_end) {
		if (!force && has_writers(probes, window->epoch))
			return;
		closed->ring_end = ring_end(&capture->ring);
	}
	if (!read_ring(capture, closed->ring_end) && !force)
		return;
	for (size_t cpu = 0; cpu < probes->nr_cpus; cpu++)
		window_drain_counts(window,
				    probes->counts +
					    (cpu * 2 + window->epoch % 2) * probes->nr_count_slots,
				    probes->nr_count_slots);
	if (capture->options.probes.heap)
		live_snapshot_take(&capture->live, &closed->live);
	/* Any remapping that puts those counts in doubt has been recorded by now. */
	capture_catch_up(capture);
	closed->drained = true;
}

static void cover_new_cpus(struct capture *capture)
{
	struct error err;

	if (!sideband_add_new_cpus(capture->sideband) || !capture->sampler)
		return;
	capture_stop_sampling(capture);
	if (capture_start_sampling(capture, &err) < 0)
		log_error("%s", err.text);
}

void capture_close_window(struct capture *capture)
{
	if (draining(capture))
		drain(capture, draining(capture), true);
	capture_catch_up(capture);
	processes_notice_exits(capture->processes, clock_mono_ns());

	uint64_t now_ns = clock_mono_ns();
	uint32_t epoch = __atomic_add_fetch(capture->probes->epoch, 1, __ATOMIC_SEQ_CST);

	capture->open->end_ns = now_ns;
	capture->open->period_ns = capture->options.period_ns;
	vec_push(&capture->closed, (struct closed){ .window = capture->open });
	capture->open = window_new(epoch, now_ns);
	drain(capture, draining(capture), false);
	cover_new_cpus(capture);
}

uint64_t capture_prepare(struct capture *capture, struct pollfd fds[CAPTURE_NR_FDS],
			 uint64_t now_ns)
{
	bool paused = now_ns < capture->events_due_ns;
	uint64_t due_ns = paused ? capture->events_due_ns : UINT64_MAX;

	fds[0] = (struct pollfd){ capture->ring_stalled ? -1 : capture->ring.fd, POLLIN };
	fds[1] = (struct pollfd){ paused ? -1 : sideband_fd(capture->sideband), POLLIN };
	if (capture->ring_stalled || draining(capture))
		return MIN(due_ns, now_ns + RECHECK_NS);
	if (capture->closed.len)
		return MIN(due_ns, MIN(capture->deadline_ns, now_ns + PATIENCE_STEP_NS));
	return due_ns;
}

static uint64_t give_up_ns(const struct capture *capture, uint64_t now_ns)
{
	return now_ns - MIN(now_ns, capture->options.patience_ns);
}

void capture_run(struct capture *capture, const struct pollfd fds[CAPTURE_NR_FDS], bool unblocked)
{
	uint64_t now_ns = clock_mono_ns();
	struct closed *closed = draining(capture);

	if (fds[1].revents)
		capture_catch_up(capture);
	read_ring(capture, ring_end(&capture->ring));
	if (closed)
		drain(capture, closed,
		      now_ns >= MIN(capture->deadline_ns, closed->window->end_ns + WRITER_WAIT_NS));
	if (unblocked || capture->closed.len)
		finisher_retry(capture->finisher, give_up_ns(capture, now_ns));
}

void capture_hurry(struct capture *capture, uint64_t deadline_ns)
{
	capture->deadline_ns = MIN(capture->deadline_ns, deadline_ns);
}

/* Whether a name that @window needs is on its way, and was asked for after @since_ns. */
static bool awaits_names(const struct window *window, uint64_t since_ns)
{
	map_for_each(slot, &window->tallies) {
		const struct trace *trace = ((struct tally *)slot->ptr)->trace;

		if (trace->process->loading && trace->head.time_ns > since_ns)
			return true;
		for (size_t i = 0; i < trace->nr_mappings; i++)
			if (mapping_is_pending(trace->mappings[i]) &&
			    trace->mappings[i]->bound_ns > since_ns)
				return true;
	}
	return false;
}

struct window *capture_take_window(struct capture *capture)
{
	if (!capture->closed.len || !capture->closed.items[0].drained)
		return NULL;

	struct closed closed = capture->closed.items[0];
	struct window *window = closed.window;
	uint64_t now_ns = clock_mono_ns();

	if (now_ns < MIN(capture->deadline_ns, window->end_ns + capture->options.patience_ns) &&
	    (window->nr_unfinished || awaits_names(window, give_up_ns(capture, now_ns))))
		return NULL;
	finisher_flush(capture->finisher, window);
	window_make_rows(window, window->period_ns);
	if (capture->options.probes.heap)
		live_add_rows(&capture->live, &closed.live, window);
	live_snapshot_fini(&closed.live);
	memmove(capture->closed.items, capture->closed.items + 1,
		--capture->closed.len * sizeof(closed));
	/* A sample of the next window can carry a time from just before it opened. */
	processes_reap(capture->processes, window->end_ns - MIN(window->end_ns, WRITER_WAIT_NS));
	return window;
}

bool capture_has_closed_windows(const struct capture *capture)
{
	return capture->closed.len;
}

bool capture_is_draining(const struct capture *capture)
{
	return draining(capture);
}

struct capture_stats capture_get_stats(const struct capture *capture)
{
	return (struct capture_stats){ .event_overflows = sideband_overflows(capture->sideband),
				       .processes = processes_count(capture->processes),
				       .table_loads = capture->pool.loads,
				       .table_evictions = capture->pool.evictions,
				       .live_blocks = capture->live.nr_blocks };
}
