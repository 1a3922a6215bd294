#include "capture/capture.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "capture/bpf/exclusions.h"
#include "capture/bpf/label_sources.h"
#include "capture/bpf/live.h"
#include "capture/host.h"
#include "capture/offcpu/sleepers.h"
#include "capture/phase.h"
#include "capture/source.h"

/* A probe that is preempted inside a window holds up its close, but no longer than this. */
#define WRITER_WAIT_NS (500 * NS_PER_MS)
/* No sample takes this long from its time to the ring. */
#define SAMPLE_LAG_NS NS_PER_SEC
#define RECHECK_NS NS_PER_MS
/* With a cold cache, a busy host has hundreds of files to index at once. Late beats cut short. */
#define INDEX_PATIENCE_NS (30 * NS_PER_SEC)
#define PATIENCE_STEP_NS (100 * NS_PER_MS)
/* Without BPF, a new CPU costs the user frames of all samples since the last look for one. */
#define CPU_CHECK_NS (NS_PER_SEC / 2)
/* When process events fill this much of a buffer between two looks, look more often. */
#define BUSY_EVENTS_PERCENT 10
#define LAZY_EVENTS_NS NS_PER_SEC
/* After this long with no event, lazy reads come half as often. */
#define QUIET_NS (3 * NS_PER_SEC)

/* A window from its close until it is handed over. */
struct closed {
	struct window *window;
	struct live_snapshot live;
	uint64_t rows_ns; /* when it got its rows, or 0 */
};

struct capture {
	struct capture_options options;
	struct source *source;
	struct sink sink;
	struct processes *processes;
	struct instances *instances;
	struct live live;
	struct phase phase;
	struct sleepers *sleepers; /* NULL unless waits are timed */

	VEC(struct closed) closed; /* oldest first; only the last can be draining */
	VEC(struct window_work) work;
	uint64_t deadline_ns;
	uint64_t events_due_ns; /* until then, process events do not wake us */
	uint64_t events_seen_ns;
	bool sampling;
};

DEFINE_AUTO(capture)

static void process_changed(void *ctx, struct process *process, enum process_change change)
{
	struct capture *capture = ctx;

	if (capture->source->tables)
		tables_process_changed(capture->source->tables, process, change);
	if (capture->source->interpreters)
		interpreters_process_changed(capture->source->interpreters, process, change);
	if (capture->source->programs && change == PROCESS_ENDED)
		label_sources_forget(programs_walk_maps(capture->source->programs), process);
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
	if (capture->source->programs)
		exclusions_add(programs_sample_maps(capture->source->programs), key);
}

void capture_clear_exclusions(struct capture *capture)
{
	if (capture->source->programs)
		exclusions_clear(programs_sample_maps(capture->source->programs));
}

void capture_set_sharing(struct capture *capture, bool may_share)
{
	capture->sink.open->may_share = may_share;
}

void capture_catch_up(struct capture *capture)
{
	uint64_t overflows = sideband_overflows(capture->sink.sideband);
	unsigned int percent = sideband_drain(capture->sink.sideband);
	bool busy = percent >= BUSY_EVENTS_PERCENT;
	uint64_t now_ns = sideband_drained_ns(capture->sink.sideband);

	if (percent)
		capture->events_seen_ns = now_ns;

	uint64_t tick_ns = LAZY_EVENTS_NS * (now_ns - capture->events_seen_ns < QUIET_NS ? 1 : 2);

	if (capture->options.lazy_events)
		capture->events_due_ns = clock_next_tick_ns(now_ns + tick_ns / 2, tick_ns);
	else
		capture->events_due_ns = now_ns + capture->options.event_pause_ns / (busy ? 10 : 1);
	if (sideband_overflows(capture->sink.sideband) != overflows)
		log_warn("process events came too fast and some were lost; reading /proc again");
}

static void catch_up(void *capture)
{
	capture_catch_up(capture);
}

static void make_room(void *ctx)
{
	struct source *source = ctx;

	if (source->ops->make_room)
		source->ops->make_room(source);
}

static void thread_changed(void *ctx, const struct thread_event *event)
{
	struct source *source = ctx;

	source->ops->thread_changed(source, event);
}

static int open_source(struct capture *capture, struct error *err)
{
	const struct capture_options *options = &capture->options;

	if (options->programs.nr_cgroups > MAX_SCOPE_CGROUPS)
		return error_msg(err, -E2BIG, "more than %d cgroups; name their parent instead",
				 MAX_SCOPE_CGROUPS);
	if (!options->without_bpf) {
		if (host_check_bpf(options->trust_kernel, err) == 0) {
			int code = bpf_source_new(options, &capture->sink, &capture->source, err);

			if (!programs_were_refused(code))
				return code;
		}
		if (options->programs.offcpu)
			return error_wrap(err,
					  "--profile offcpu needs BPF; leave it out, or mend this");
		log_warn(HOST_WITHOUT_BPF ": %s", err->text);
	}
	if (options->programs.offcpu)
		return error_msg(
			err, -EOPNOTSUPP,
			"--profile offcpu needs BPF; leave it out, or drop --unwinder perf");
	return perf_source_new(options, &capture->sink, &capture->source, err);
}

static struct give_up give_up_at(const struct capture *capture, uint64_t now_ns)
{
	/* There is no hurry while no window waits. */
	uint64_t patience_ns =
		capture->closed.len ? capture->options.patience_ns : INDEX_PATIENCE_NS;

	return (struct give_up){ now_ns - MIN(now_ns, patience_ns),
				 now_ns - MIN(now_ns, INDEX_PATIENCE_NS) };
}

static size_t count_stacks_being_copied(void *ctx, struct window *window)
{
	const struct capture *capture = ctx;

	return capture->sleepers && sleepers_are_copying(capture->sleepers, window);
}

static size_t count_unfinished_stacks(void *ctx, struct window *window)
{
	const struct capture *capture = ctx;

	return window->nr_unfinished ?:
				       window_awaits_names(window, capture->processes,
							   give_up_at(capture, clock_mono_ns()));
}

void capture_add_work(struct capture *capture, struct window_work work)
{
	vec_push(&capture->work, work);
}

int capture_new(const struct capture_options *options, struct capture **out, struct error *err)
{
	AUTO(capture) struct capture *capture = xcalloc(1, sizeof(*capture));

	capture->options = *options;
	capture->sink.capture = capture;
	capture->deadline_ns = UINT64_MAX;
	if (open_source(capture, err) < 0)
		return error_code(err);

	struct source *source = capture->source;
	const struct programs *programs = source->programs;

	if (programs)
		capture->live =
			(struct live){ .map_fd = programs_heap_maps(programs)->live_map,
				       .nr_entries = programs_heap_maps(programs)->live_entries,
				       .budgets = programs_heap_maps(programs)->budgets,
				       .peaks = options->programs.heap_peaks };
	else
		capture->options.programs.heap = false;
	capture->processes = processes_new(&(struct processes_options){
		.files = options->files,
		.workers = options->workers,
		.track_all = !options->programs.by_pid || options->programs.nr_cgroups,
		/* A child that is out of scope still inherits breakpoints. */
		.track_children = options->programs.follow_forks || options->programs.heap,
		.changed = process_changed,
		.admit = options->admit ? admit : NULL,
		.sampled = process_sampled,
		.catch_up = catch_up,
		.ctx = capture,
	});
	capture->live.processes = capture->processes;
	capture->instances = instances_new(capture->processes, options->files, options->workers);

	struct sideband_options events = { capture->processes,
					   source->ops->thread_changed ? thread_changed : NULL,
					   source, options->lazy_events };

	if (sideband_start(&events, &capture->sink.sideband, err) < 0)
		return error_code(err);
	capture->sink.finisher = finisher_new(&(struct finisher_options){
		.processes = capture->processes,
		.sideband = capture->sink.sideband,
		.tables = source->tables,
		.pool = source->pool,
		.instances = capture->instances,
		.interpreters = source->interpreters,
		.maps = options->program_labels ? programs_walk_maps(source->programs) : NULL,
		.nr_scratch = programs ? programs_sample_maps(programs)->nr_scratch : 1,
		.max_held_bytes = options->max_held_bytes,
		.make_room = make_room,
		.ctx = source,
	});
	capture_add_work(capture, (struct window_work){ count_stacks_being_copied, capture,
							options->patience_ns });
	capture_add_work(capture, (struct window_work){ count_unfinished_stacks, capture,
							INDEX_PATIENCE_NS });
	capture->sink.open = window_new(0, clock_mono_ns());
	*out = TAKE(capture);
	return 0;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	sleepers_free(capture->sleepers);
	finisher_free(capture->sink.finisher);
	vec_for_each(closed, &capture->closed) {
		window_free(closed->window);
		live_snapshot_fini(&closed->live);
	}
	vec_fini(&capture->closed);
	vec_fini(&capture->work);
	window_free(capture->sink.open);
	live_fini(&capture->live);
	sideband_free(capture->sink.sideband);
	processes_free(capture->processes);
	instances_free(capture->instances);
	if (capture->source)
		capture->source->ops->free(capture->source);
	free(capture);
}

struct programs *capture_programs(struct capture *capture)
{
	return capture->source->programs;
}

struct processes *capture_processes(struct capture *capture)
{
	return capture->processes;
}

void capture_choose_pid(struct capture *capture, pid_t pid, bool is_command)
{
	struct process *process = processes_at(capture->processes, pid, clock_mono_ns());

	capture->source->ops->choose_pid(capture->source, pid, is_command);
	if (!is_command)
		processes_load(capture->processes, process);
}

void capture_choose_cgroup(struct capture *capture, size_t nth, const struct cgroup_dir *dir)
{
	capture->source->ops->choose_cgroup(capture->source, nth, dir);
}

void capture_prefetch(struct capture *capture, const struct mapping *mapping)
{
	if (mapping_index(mapping) && capture->source->tables)
		pool_prefetch(capture->source->pool, objfile_serial(mapping->file),
			      mapping_index(mapping), 0);
}

static int sample_at(struct capture *capture, uint64_t period_ns, struct error *err)
{
	if (capture->source->ops->start(capture->source, period_ns, err) < 0)
		return error_code(err);
	capture->options.period_ns = period_ns;
	capture->sampling = true;
	phase_init(&capture->phase, period_ns, clock_mono_ns());
	return 0;
}

int capture_start_sampling(struct capture *capture, struct error *err)
{
	if (sample_at(capture, capture->options.period_ns, err) < 0)
		return error_code(err);
	if (capture->sleepers)
		return sleepers_cover_cpus(capture->sleepers, err);
	if (!capture->options.programs.offcpu)
		return 0;
	return sleepers_start(capture->source, &capture->sink, capture->options.workers,
			      &capture->sleepers, err);
}

int capture_renew_programs(struct capture *capture, struct error *err)
{
	if ((capture->sampling && sample_at(capture, capture->options.period_ns, err) < 0) ||
	    (capture->sleepers && sleepers_renew(capture->sleepers, err) < 0))
		return error_code(err);
	programs_forget_late_object(capture->source->programs);
	return 0;
}

void capture_stop_sampling(struct capture *capture)
{
	capture->source->ops->stop(capture->source);
	capture->sampling = false;
}

int capture_set_period(struct capture *capture, uint64_t period_ns, struct error *err)
{
	if (!capture->sampling || period_ns == capture->options.period_ns)
		return 0;
	return sample_at(capture, period_ns, err);
}

static void change_phase(struct capture *capture, uint64_t now_ns)
{
	struct source *source = capture->source;
	enum phase_step step = phase_next_step(&capture->phase, now_ns);
	struct error err;

	if ((step == PHASE_START_STANDBY &&
	     source->ops->start_standby(source, capture->options.period_ns, &err) < 0) ||
	    (step == PHASE_TAKE_OVER && source->ops->take_over(source, &err) < 0))
		log_warn("the sampling clocks keep their phase: %s", err.text);
}

static void drain(struct capture *capture, bool force)
{
	if (!capture->sink.draining || !capture->source->ops->drain(capture->source, force))
		return;
	if (capture->options.programs.heap)
		live_snapshot_take(&capture->live,
				   &capture->closed.items[capture->closed.len - 1].live);
	/* Any remapping that puts the window's counts in doubt has been recorded by now. */
	capture_catch_up(capture);
	capture->sink.draining = NULL;
}

static void cover_new_cpus(struct capture *capture)
{
	uint64_t since_ns = sideband_cpus_checked_ns(capture->sink.sideband);
	struct error err;

	if (!sideband_add_new_cpus(capture->sink.sideband))
		return;
	/* BPF's samples tell of an exec by their key. Of perf's, only an event does. */
	if (!capture->source->programs) {
		window_doubt_since(capture->sink.open, since_ns);
		vec_for_each(closed, &capture->closed)
			window_doubt_since(closed->window, since_ns);
	}
	if (capture->sampling && capture_start_sampling(capture, &err) < 0)
		log_error("CPUs that came online are not sampled: %s", err.text);
}

void capture_close_window(struct capture *capture)
{
	drain(capture, true);
	if (capture->sleepers)
		sleepers_scan(capture->sleepers, !capture->sampling);
	capture_catch_up(capture);
	processes_notice_exits(capture->processes, clock_mono_ns());

	struct window *window = capture->sink.open;

	window->end_ns = clock_mono_ns();
	window->period_ns = capture->options.period_ns;
	vec_push(&capture->closed, (struct closed){ .window = window });
	capture->sink.draining = window;
	capture->sink.open = window_new(window->epoch + 1, window->end_ns);
	capture->sink.open->may_share = window->may_share;
	capture->source->ops->flip(capture->source);
	drain(capture, false);
	cover_new_cpus(capture);
}

uint64_t capture_prepare(struct capture *capture, struct pollfd fds[CAPTURE_NR_FDS],
			 uint64_t now_ns)
{
	bool is_lazy = capture->options.lazy_events;
	bool paused = !is_lazy && now_ns < capture->events_due_ns;
	uint64_t due_ns = capture->source->ops->prepare(capture->source, &fds[0], now_ns);

	if (capture->sampling)
		due_ns = MIN(due_ns, phase_due_ns(&capture->phase));
	if (paused || is_lazy)
		due_ns = MIN(due_ns, capture->events_due_ns);
	fds[1] = (struct pollfd){ paused ? -1 : sideband_fd(capture->sink.sideband), POLLIN };
	if (capture->sink.draining)
		return MIN(due_ns, now_ns + RECHECK_NS);
	if (capture->closed.len)
		return MIN(due_ns, MIN(capture->deadline_ns, now_ns + PATIENCE_STEP_NS));
	return due_ns;
}

void capture_run(struct capture *capture, const struct pollfd fds[CAPTURE_NR_FDS], bool unblocked)
{
	uint64_t now_ns = clock_mono_ns();
	const struct window *draining = capture->sink.draining;

	if (capture->sampling)
		change_phase(capture, now_ns);
	if (fds[1].revents || (capture->options.lazy_events && now_ns >= capture->events_due_ns))
		capture_catch_up(capture);
	capture->source->ops->read(capture->source);
	if (!capture->source->programs &&
	    now_ns >= sideband_cpus_checked_ns(capture->sink.sideband) + CPU_CHECK_NS)
		cover_new_cpus(capture);
	if (draining)
		drain(capture,
		      now_ns >= MIN(capture->deadline_ns, draining->end_ns + WRITER_WAIT_NS));
	if (unblocked && capture->sleepers)
		sleepers_retry(capture->sleepers);
	if (unblocked || capture->closed.len)
		finisher_retry(capture->sink.finisher, give_up_at(capture, now_ns));
	/* A long window on a host that runs many short programs would otherwise keep them all. */
	if (!capture->closed.len)
		processes_thin(capture->processes, now_ns - MIN(now_ns, SAMPLE_LAG_NS), now_ns);
}

void capture_expect_delay(struct capture *capture)
{
	if (capture->sampling && capture->source->ops->expect_delay)
		capture->source->ops->expect_delay(capture->source);
}

void capture_hurry(struct capture *capture, uint64_t deadline_ns)
{
	capture->deadline_ns = MIN(capture->deadline_ns, deadline_ns);
}

static size_t pending_work(const struct capture *capture, const struct closed *closed)
{
	uint64_t now_ns = clock_mono_ns(), since_ns = closed->rows_ns ?: closed->window->end_ns;
	size_t count = closed->window == capture->sink.draining;

	vec_for_each(work, &capture->work)
		if (!count && work->needs_rows == (closed->rows_ns != 0) &&
		    now_ns < MIN(capture->deadline_ns, since_ns + work->patience_ns))
			count += work->count(work->ctx, closed->window);
	return count;
}

/* What is unfinished by now is cut short. */
static void make_rows(struct capture *capture, struct closed *closed)
{
	struct window *window = closed->window;

	if (capture->sleepers)
		sleepers_flush(capture->sleepers, window);
	finisher_flush(capture->sink.finisher, window);
	if (capture->sleepers)
		sleepers_keep_traces(capture->sleepers, window);
	if (capture->source->interpreters)
		interpreters_sweep(capture->source->interpreters);
	window_make_rows(window, window->period_ns);
	if (capture->options.programs.heap)
		live_add_rows(&capture->live, &closed->live, window);
	live_snapshot_fini(&closed->live);
	closed->rows_ns = clock_mono_ns();
	if (capture->options.rows_made)
		capture->options.rows_made(capture->options.ctx, window);
}

struct window *capture_take_window(struct capture *capture)
{
	struct closed *closed = capture->closed.items;

	if (!capture->closed.len || pending_work(capture, closed))
		return NULL;
	if (!closed->rows_ns) {
		make_rows(capture, closed);
		return capture_take_window(capture);
	}

	struct window *window = closed->window;

	memmove(closed, closed + 1, --capture->closed.len * sizeof(*closed));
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
	return capture->sink.draining;
}

const char *capture_kernel_name(struct capture *capture, uint64_t addr)
{
	return capture->source->ops->kernel_name(capture->source, addr);
}

uint64_t capture_counter(const struct capture *capture, enum bpf_counter counter)
{
	return capture->source->ops->counter(capture->source, counter);
}

struct capture_stats capture_get_stats(const struct capture *capture)
{
	const struct pool *pool = capture->source->pool;

	return (struct capture_stats){
		.event_overflows = sideband_overflows(capture->sink.sideband),
		.processes = processes_count(capture->processes),
		.table_loads = pool ? pool->loads : 0,
		.table_evictions = pool ? pool->evictions : 0,
		.live_blocks = capture->live.nr_blocks,
		.kernel_bytes =
			capture->source->kernel_bytes + sideband_bytes(capture->sink.sideband),
		.mappings_dropped = processes_nr_dropped_mappings(capture->processes)
	};
}
