#include "agent/recorder.h"

#include <malloc.h>
#include <sys/resource.h>

#include "agent/asides/deaths.h"
#include "agent/census.h"
#include "agent/convert.h"
#include "agent/limits/limits.h"
#include "agent/privileges.h"
#include "agent/sweep.h"
#include "agent/tuning.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/memory.h"
#include "objfile/index/pages.h"
#include "process/descendants.h"
#include "process/procfs.h"

#define MAX_WORKERS 16
#define SETTLE_LIMIT_NS (20 * NS_PER_SEC)
#define SWEEP_NS NS_PER_SEC
/* The loop waits for the demangler, while the ring fills. */
#define DAEMON_DEMANGLE_MS 400
#define ONESHOT_DEMANGLE_MS 4000
#define READERS_PATIENCE_NS (3 * NS_PER_SEC)

static const enum demangle_style demangle_styles[] = {
	[CONFIG_DEMANGLE_SHORT] = DEMANGLE_SHORT,
	[CONFIG_DEMANGLE_FULL] = DEMANGLE_FULL,
	[CONFIG_DEMANGLE_NONE] = DEMANGLE_NONE,
};

struct recorder {
	const struct config *config;
	const struct targets *targets;
	pid_t command_pid;
	int signal_fd;
	struct objfiles *files;
	struct workers *workers;
	struct capture *capture;
	struct heap *heap;	     /* NULL if no heap is profiled */
	struct discovery *discovery; /* NULL if nothing needs it */
	struct limits limits;
	struct governor_limits heap_limits;
	char *command_library;
	uint64_t heap_due_ns;
	struct demangler demangler;
	struct jit *jit;
	struct dictionary *dictionary;
	uint64_t sweep_due_ns;
	bool stopped, hurried;
	bool is_loading; /* signals and heap probes wait for the programs */
	struct series_budget series_budget;
	struct census census;
	struct incidents incidents; /* until they are taken */
	struct stats stats;
};

/* Each CPU takes two descriptors, and each heap target two or more. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int take_signals(struct recorder *recorder, struct error *err)
{
	recorder->signal_fd = signals_open(recorder->config, err);
	return MIN(recorder->signal_fd, 0);
}

static int start_indexing(struct recorder *recorder, struct error *err)
{
	const struct config *config = recorder->config;

	return objfiles_start(
		&(struct objfiles_options){
			.cache_dir = tuning_cache_dir(config),
			.cache_bytes = config->cache_bytes,
			.helpers_bytes = recorder->limits.plan.helpers_bytes,
			.debug_dirs = config->debug_dirs,
			.lines_awaited = config->oneshot,
		},
		&recorder->files, err);
}

static void process_changed(void *ctx, struct process *process, enum process_change change)
{
	struct recorder *recorder = ctx;

	jit_notice(recorder->jit, process);
	if (recorder->heap)
		heap_process_changed(recorder->heap, process, change);
}

static void process_sampled(void *ctx, struct process *process)
{
	struct recorder *recorder = ctx;

	jit_notice(recorder->jit, process);
}

static void take_notice(void *ctx, const struct notice_record *notice)
{
	struct recorder *recorder = ctx;

	if (recorder->heap)
		heap_notice(recorder->heap, notice);
}

static enum admission admit(void *ctx, struct process *process, const struct trace_head *sample)
{
	return discovery_admit(((struct recorder *)ctx)->discovery, process, sample);
}

static void cgroup_seen(void *ctx, uint64_t id, const char *path)
{
	discovery_cgroup_seen(((struct recorder *)ctx)->discovery, id, path);
}

static void exclude(void *ctx, uint64_t key)
{
	capture_exclude(((struct recorder *)ctx)->capture, key);
}

static void reconsider(void *ctx)
{
	struct recorder *recorder = ctx;

	capture_clear_exclusions(recorder->capture);
	if (recorder->heap)
		heap_reconsider(recorder->heap);
}

static int start_discovery(struct recorder *recorder, struct error *err)
{
	const struct config *config = recorder->config;

	/* A file of one chosen program needs no labels to tell it from others. */
	if (config->oneshot && config_is_scoped(config) && !config->url && !config->node_name &&
	    !rules_select(&config->rules) && !config->rules.relabel.len)
		return 0;
	return discovery_new(
		&(struct discovery_options){
			.rules = &config->rules,
			.pods = { config->node_name, config->kube_api, config->kube_credentials },
			.workers = recorder->workers,
			.exclude = exclude,
			.reconsider = reconsider,
			.ctx = recorder,
		},
		&recorder->discovery, err);
}

static int start_heap(struct recorder *recorder, struct error *err)
{
	const struct config *config = recorder->config;
	struct heap_options options = tuning_heap(config);

	options.capture = recorder->capture;
	options.workers = recorder->workers;
	if (!capture_programs(recorder->capture))
		return heap_new(&options, &recorder->heap, err);
	if (config->heap_overhead_ppm) {
		recorder->heap_limits = governor_limits((double)config->heap_overhead_ppm / 1e6);
		recorder->heap_limits.may_probe_fully =
			programs_heap_maps(capture_programs(recorder->capture))->link_type !=
			UPROBE_PERF_LINK;
		options.limits = &recorder->heap_limits;
	}
	recorder->command_library = tuning_command_library(config);
	options.command_library = recorder->command_library;
	return heap_new(&options, &recorder->heap, err);
}

static void rows_made(void *ctx, const struct window *window)
{
	convert_prepare(window, ((struct recorder *)ctx)->jit);
}

static size_t count_files_without_lines(void *ctx, struct window *window)
{
	const struct recorder *recorder = ctx;

	return recorder->hurried ? 0 : objfiles_lines_pending(recorder->files);
}

/* Of perf maps, of processes' labels, and of Go's heaps. */
static size_t count_readings(void *ctx, struct window *window)
{
	const struct recorder *recorder = ctx;

	return (size_t)jit_is_updating(recorder->jit, window->end_ns) +
	       (recorder->discovery && discovery_is_reading(recorder->discovery, window->end_ns)) +
	       (recorder->heap && heap_is_reading_for(recorder->heap, window));
}

static void add_window_work(struct recorder *recorder)
{
	/* The daemon's windows never wait for lines: later ones will have them. */
	if (recorder->config->oneshot)
		capture_add_work(recorder->capture,
				 (struct window_work){ count_files_without_lines, recorder,
						       recorder->config->lines_wait_ns });
	capture_add_work(recorder->capture,
			 (struct window_work){ count_readings, recorder, READERS_PATIENCE_NS,
					       .needs_rows = true });
}

static const char *kernel_name(void *capture, uint64_t addr)
{
	return capture_kernel_name(capture, addr);
}

static int start_capture(struct recorder *recorder, struct error *err)
{
	struct capture_options options = tuning_capture(recorder->config);

	options.programs.max_bytes = recorder->limits.plan.kernel_bytes;
	options.files = recorder->files;
	options.workers = recorder->workers;
	options.process_changed = process_changed;
	options.process_sampled = process_sampled;
	options.notice = take_notice;
	options.rows_made = rows_made;
	options.admit = recorder->discovery ? admit : NULL;
	options.cgroup_seen = recorder->discovery ? cgroup_seen : NULL;
	options.ctx = recorder;
	if (capture_new(&options, &recorder->capture, err) < 0)
		return error_code(err);
	capture_set_sharing(recorder->capture, !rules_select(&recorder->config->rules));
	add_window_work(recorder);
	recorder->dictionary = dictionary_new(&(struct symbolizer_options){
		.kernel_name = kernel_name,
		.ctx = recorder->capture,
		.demangler = &recorder->demangler,
		.addresses_only = recorder->config->symbols == CONFIG_SYMBOLS_NONE });
	return options.programs.heap ? start_heap(recorder, err) : 0;
}

static bool has_heap_pods(const struct recorder *recorder)
{
	return recorder->discovery && discovery_has_heap_pods(recorder->discovery);
}

static void sweep(struct recorder *recorder)
{
	sweep_targets(recorder->config, recorder->targets, recorder->capture, recorder->heap,
		      has_heap_pods(recorder));
	recorder->sweep_due_ns = clock_next_tick_ns(clock_mono_ns(), SWEEP_NS);
}

static void choose_descendant(void *capture, pid_t pid)
{
	capture_choose_pid(capture, pid, false);
}

static void add_descendants_heap(void *heap, pid_t pid)
{
	heap_add_target(heap, pid, HEAP_IN_TREE);
}

static void for_each_descendant(const struct config *config, void (*visit)(void *ctx, pid_t pid),
				void *ctx)
{
	if (!config->no_children)
		descendants_for_each(config->pids.items, config->pids.len, visit, ctx);
}

int recorder_new(const struct config *config, const struct targets *targets, pid_t command_pid,
		 struct recorder **out, struct error *err)
{
	AUTO(recorder) struct recorder *recorder = xmalloc(sizeof(*recorder));

	*recorder = (struct recorder){ .config = config,
				       .targets = targets,
				       .command_pid = command_pid,
				       .signal_fd = -1,
				       .heap_due_ns = UINT64_MAX };
	recorder->demangler.style = demangle_styles[config->demangle];
	recorder->demangler.keeps_child = !config->oneshot;
	mallopt(M_ARENA_MAX, 1); /* the other threads seldom allocate */
	raise_file_limit();
	limits_init(&recorder->limits, config);
	recorder->demangler.child_bytes = recorder->limits.plan.demangler_bytes;
	if (procfs_check(err) < 0 || start_indexing(recorder, err) < 0 ||
	    take_signals(recorder, err) < 0)
		return error_code(err);
	if (workers_new(MAX_WORKERS, &recorder->workers, err) < 0 ||
	    jit_new(&recorder->jit, err) < 0 || start_discovery(recorder, err) < 0 ||
	    start_capture(recorder, err) < 0)
		return error_code(err);
	vec_for_each(pid, &config->pids)
		capture_choose_pid(recorder->capture, *pid, false);
	for_each_descendant(config, choose_descendant, recorder->capture);
	if (command_pid)
		capture_choose_pid(recorder->capture, command_pid, true);
	sweep(recorder);
	*out = TAKE(recorder);
	return 0;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	heap_free(TAKE(recorder->heap));
	workers_free(recorder->workers);
	discovery_free(recorder->discovery);
	dictionary_free(recorder->dictionary);
	census_fini(&recorder->census);
	incidents_fini(&recorder->incidents);
	capture_free(recorder->capture);
	jit_free(recorder->jit);
	objfiles_stop(recorder->files);
	demangler_fini(&recorder->demangler);
	series_budget_fini(&recorder->series_budget);
	cleanup_fd(&recorder->signal_fd);
	free(recorder->command_library);
	free(recorder);
}

struct signal_seen recorder_settle(struct recorder *recorder)
{
	uint64_t limit_ns = clock_mono_ns() + SETTLE_LIMIT_NS;
	struct signal_seen signal = {};

	if (!recorder->heap)
		return signal;
	vec_for_each(pid, &recorder->config->pids)
		heap_add_target(recorder->heap, *pid,
				HEAP_NAMED | (recorder->config->no_children ? 0 : HEAP_IN_TREE));
	for_each_descendant(recorder->config, add_descendants_heap, recorder->heap);
	if (recorder->command_pid)
		heap_add_target(recorder->heap, recorder->command_pid, HEAP_IN_TREE);
	recorder->heap_due_ns = heap_run(recorder->heap, clock_mono_ns());
	if (!config_wants(recorder->config, PROFILE_MEMORY))
		return signal;
	while (!heap_settled(recorder->heap) && clock_mono_ns() < limit_ns) {
		signal = recorder_wait(recorder, limit_ns, -1);
		if (signal.number && signal.number != SIGCHLD)
			return signal;
	}
	heap_explain_unseen(recorder->heap);
	return signal;
}

bool recorder_uses_bpf(const struct recorder *recorder)
{
	return capture_programs(recorder->capture);
}

bool recorder_injection_failed(const struct recorder *recorder)
{
	return recorder->heap && heap_injection_failed(recorder->heap);
}

int recorder_start(struct recorder *recorder, struct error *err)
{
	if (capture_start_sampling(recorder->capture, err) < 0)
		return error_code(err);
	return limits_start(&recorder->limits, recorder->capture, err);
}

static int load_late(struct recorder *recorder, struct programs *programs, struct error *err)
{
	int code = 0;

	recorder->is_loading = true;
	programs_load_late(programs, recorder->workers, &code, err);
	while (programs_await_loading(programs))
		(void)recorder_wait(recorder, UINT64_MAX, -1);
	recorder->is_loading = false;
	capture_expect_delay(recorder->capture); /* for the rest of the start */
	return code ?: capture_renew_programs(recorder->capture, err);
}

int recorder_finish_loading(struct recorder *recorder, struct error *err)
{
	struct programs *programs = capture_programs(recorder->capture);

	if ((programs && programs_await_loading(programs) &&
	     load_late(recorder, programs, err) < 0) ||
	    privileges_finish_loading(programs, err) < 0)
		return error_code(err);
	workers_keep_one(recorder->workers);
	limits_start_counting_cpu(&recorder->limits, recorder->capture);
	return 0;
}

struct signal_seen recorder_wait(struct recorder *recorder, uint64_t until_ns, int wake_fd)
{
	enum {
		SIGNALS,
		FILES,
		WORKERS,
		JIT,
		PODS,
		WAKE,
		CAPTURE,
		NR_FDS = CAPTURE + CAPTURE_NR_FDS
	};
	struct pollfd fds[NR_FDS] = {
		[SIGNALS] = { recorder->is_loading ? -1 : recorder->signal_fd, POLLIN },
		[FILES] = { objfiles_fd(recorder->files), POLLIN },
		[WORKERS] = { workers_fd(recorder->workers), POLLIN },
		[JIT] = { jit_fd(recorder->jit), POLLIN },
		[PODS] = { recorder->discovery ? discovery_fd(recorder->discovery) : -1, POLLIN },
		[WAKE] = { wake_fd, POLLIN },
	};
	bool sweeps = (config_wants(recorder->config, PROFILE_MEMORY) ||
		       recorder->targets->cgroups.len || has_heap_pods(recorder)) &&
		      !recorder->stopped;
	uint64_t now_ns = clock_mono_ns();
	uint64_t due_ns = capture_prepare(recorder->capture, fds + CAPTURE, now_ns);

	due_ns = MIN(due_ns, MIN(until_ns, sweeps ? recorder->sweep_due_ns : UINT64_MAX));
	due_ns = MIN(due_ns, jit_due_ns(recorder->jit));
	due_ns = MIN(due_ns, recorder->heap_due_ns);

	struct timespec timeout = timespec_from_ns(due_ns - MIN(due_ns, now_ns));

	ppoll(fds, NR_FDS, &timeout, NULL);

	bool unblocked = fds[FILES].revents && objfiles_collect(recorder->files);

	if (fds[WORKERS].revents)
		workers_collect(recorder->workers);
	if (fds[PODS].revents)
		discovery_collect(recorder->discovery);
	capture_run(recorder->capture, fds + CAPTURE, unblocked || fds[WORKERS].revents);
	jit_run(recorder->jit, fds[JIT].revents, clock_mono_ns());
	if (sweeps && clock_mono_ns() >= recorder->sweep_due_ns)
		sweep(recorder);
	/* The last in-use snapshot comes first: once the probes start to go, frees are missed. */
	if (recorder->heap && recorder->stopped && !capture_is_draining(recorder->capture))
		heap_stop(recorder->heap);
	if (recorder->heap && !recorder->is_loading)
		recorder->heap_due_ns = heap_run(recorder->heap, clock_mono_ns());
	return fds[SIGNALS].revents ? signals_read(recorder->signal_fd) : (struct signal_seen){};
}

static void close_window(struct recorder *recorder)
{
	if (recorder->heap)
		heap_close_window(recorder->heap);
	capture_close_window(recorder->capture);
}

void recorder_reload(struct recorder *recorder)
{
	discovery_set_rules(recorder->discovery, &recorder->config->rules);
	capture_set_sharing(recorder->capture, !rules_select(&recorder->config->rules));
}

void recorder_close_window(struct recorder *recorder)
{
	close_window(recorder);
	limits_set_frequency(&recorder->limits, recorder->capture, &recorder->stats);
	if (clock_mono_ns() >= recorder->sweep_due_ns)
		sweep(recorder);
}

void recorder_stop(struct recorder *recorder)
{
	recorder->stopped = true;
	capture_stop_sampling(recorder->capture);
	close_window(recorder);
}

void recorder_hurry(struct recorder *recorder, uint64_t limit_ns)
{
	recorder->hurried = true;
	capture_hurry(recorder->capture, clock_mono_ns() + limit_ns);
}

bool recorder_has_closed_windows(const struct recorder *recorder)
{
	return capture_has_closed_windows(recorder->capture);
}

static void want_lines(struct recorder *recorder, const struct window *window)
{
	vec_for_each(row, &window->rows)
		for (size_t i = 0; i < row->trace->nr_mappings; i++)
			objfiles_want_lines(recorder->files, row->trace->mappings[i]->file);
}

static void add_missing_profiles(const struct recorder *recorder, const struct window *window,
				 struct profile_set *set)
{
	const struct config *config = recorder->config;
	const uint64_t periods[NR_PROFILE_KINDS] = { [PROFILE_CPU] = window->period_ns,
						     [PROFILE_MEMORY] = config->heap_sample_bytes,
						     [PROFILE_FAULTS] = config->fault_period,
						     [PROFILE_OFFCPU] = 1 };
	unsigned int kinds = config->kinds;

	if (census_has_heaps(&recorder->census))
		kinds |= PROFILE_KIND_BIT(PROFILE_MEMORY);
	vec_for_each(row, &window->rows)
		kinds |= PROFILE_KIND_BIT(convert_profile_kinds[row->trace->head.kind]);
	for (enum profile_kind kind = 0; kind < NR_PROFILE_KINDS; kind++) {
		if ((kinds & PROFILE_KIND_BIT(kind)) && !set->of[kind]) {
			set->of[kind] = profile_new(kind);
			set->of[kind]->period = (int64_t)periods[kind];
		}
	}
}

bool recorder_take_window(struct recorder *recorder, struct profile_set *set)
{
	const struct config *config = recorder->config;
	size_t lines_pending = objfiles_lines_pending(recorder->files);
	AUTO(window) struct window *window = capture_take_window(recorder->capture);

	if (!window)
		return false;
	capture_expect_delay(recorder->capture);
	if (recorder->heap)
		heap_finish_window(recorder->heap, window);
	add_missing_profiles(recorder, window, set);

	bool is_last = recorder->stopped && !recorder_has_closed_windows(recorder);
	struct convert_options options = {
		.dictionary = recorder->dictionary,
		.demangle_budget_ms = config->oneshot ? ONESHOT_DEMANGLE_MS : DAEMON_DEMANGLE_MS,
		.discovery = recorder->discovery,
		.series_budget = &recorder->series_budget,
		.max_profile_bytes = memory_share(
			UINT64_MAX, config->oneshot ? SHARE_ONESHOT_PROFILE : SHARE_WINDOW_PROFILE),
		.faults_are_growth = !config_wants(config, PROFILE_FAULTS),
		.more_to_come = config->oneshot && !is_last,
	};

	recorder->stats.memory_evictions += !memory_has_room(MEMORY_FOR_CACHES, 0);
	convert_window(window, &options, set->of, &recorder->stats);
	deaths_describe(window, &options, set->of[PROFILE_MEMORY], &recorder->incidents);
	if (!config->oneshot)
		census_take(&recorder->census, window, recorder->discovery, set->of);
	if (set->of[PROFILE_MEMORY] && !options.more_to_come)
		convert_finish_memory(set->of[PROFILE_MEMORY]);
	if (is_last && config->oneshot && lines_pending)
		log_info("files whose lines were not read in time: %zu; see --lines-wait",
			 lines_pending);
	if (!recorder->stopped)
		want_lines(recorder, window);
	if (recorder->discovery)
		discovery_sweep(recorder->discovery);
	objfiles_trim(recorder->files, clock_mono_ns());
	pages_release();
	return true;
}

struct incidents *recorder_incidents(struct recorder *recorder)
{
	return &recorder->incidents;
}

uint64_t recorder_frequency_hz(const struct recorder *recorder)
{
	return recorder->limits.cpu.lowered_hz ?: recorder->config->frequency_hz;
}

struct processes *recorder_processes(struct recorder *recorder)
{
	return capture_processes(recorder->capture);
}

struct objfiles *recorder_files(struct recorder *recorder)
{
	return recorder->files;
}

struct stats *recorder_stats(struct recorder *recorder)
{
	for (enum bpf_counter counter = 0; counter < NR_BPF_COUNTERS; counter++)
		recorder->stats.bpf[counter] = capture_counter(recorder->capture, counter);
	recorder->stats.capture = capture_get_stats(recorder->capture);
	recorder->stats.files = objfiles_count(recorder->files);
	recorder->stats.files_unparsed = objfiles_nr_unparsed(recorder->files);
	recorder->stats.indexer_restarts = objfiles_nr_restarts(recorder->files);
	recorder->stats.memory_limit_bytes = recorder->limits.plan.limit_bytes;
	recorder->stats.files_pending = objfiles_pending(recorder->files);
	recorder->stats.lines_pending = objfiles_lines_pending(recorder->files);
	if (recorder->heap)
		recorder->stats.heap = heap_get_stats(recorder->heap);
	if (recorder->discovery)
		recorder->stats.discovery = discovery_get_stats(recorder->discovery);
	return &recorder->stats;
}
