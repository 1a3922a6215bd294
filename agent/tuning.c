#include "agent/tuning.h"

#include "base/clock.h"
#include "base/units.h"
#include "capture/phase.h"
#include "heap/library/library.h"

/* With fewer bytes than this between samples, most allocations are sampled. */
#define DENSE_HEAP_SAMPLING (16 * KIB)
#define MAX_WAIT_PERIOD_NS (10 * NS_PER_MS)

static bool is_whole_host(const struct config *config)
{
	return !config_is_scoped(config) && !rules_name_targets(&config->rules);
}

static bool may_want_heaps(const struct config *config)
{
	return config_wants(config, PROFILE_MEMORY) || config->rules.heap_namespaces.len;
}

uint64_t tuning_period_ns(const struct config *config)
{
	return phase_period_ns(config->frequency_hz);
}

const char *tuning_cache_dir(const struct config *config)
{
	if (config->cache_dir)
		return config->cache_dir;
	return geteuid() == 0 ? "/var/cache/smolder" : NULL;
}

static bool profiles_heaps(const struct config *config)
{
	/* The daemon takes what costs nothing without being asked. */
	return (config_wants(config, PROFILE_MEMORY) || !config->oneshot) &&
	       config->heap_mode != CONFIG_HEAP_OFF;
}

static bool uses_library(const struct config *config)
{
	return profiles_heaps(config) && config->heap_mode != CONFIG_HEAP_UPROBE &&
	       config->unwinder != CONFIG_UNWINDER_PERF;
}

static bool uses_uprobes(const struct config *config)
{
	return may_want_heaps(config) &&
	       (config->heap_mode == CONFIG_HEAP_AUTO || config->heap_mode == CONFIG_HEAP_UPROBE);
}

char *tuning_command_library(const struct config *config)
{
	return config->command && uses_library(config) ? library_find() : NULL;
}

/* What a Go process allocates after its last reading is lost when it exits. */
static uint64_t go_poll_ns(const struct config *config)
{
	if (is_whole_host(config))
		return 0;
	return config->oneshot ? 10 * NS_PER_MS : NS_PER_SEC;
}

/*
 * Room for the copied stacks that can arrive while the agent is kept off the CPU: for an eighth of
 * a second, or for a whole one where that takes little.
 */
static uint64_t ring_bytes(const struct config *config, bool dense_heap)
{
	uint64_t each_second =
		config->frequency_hz * (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * 16 * KIB;
	bool is_lean = !config->oneshot && config->kinds == PROFILE_KIND_BIT(PROFILE_CPU);
	uint64_t least = (dense_heap ? 32 : is_lean ? 1 : 4) * MIB;

	return MAX(least, MAX(MIN(each_second, 4 * MIB), MIN(each_second / 8, 16 * MIB)));
}

static uint64_t event_pause_ns(const struct config *config)
{
	/* A new process's allocations go unseen by uprobes until we have heard of it. */
	if (uses_uprobes(config) && !is_whole_host(config))
		return 0;
	return (config->oneshot ? 10 : 100) * NS_PER_MS;
}

struct capture_options tuning_capture(const struct config *config)
{
	bool dense_heap = profiles_heaps(config) && config->heap_sample_bytes < DENSE_HEAP_SAMPLING;

	return (struct capture_options){
		.programs = {
			.cache_dir = tuning_cache_dir(config),
			.cpu = config_wants(config, PROFILE_CPU),
			.faults = config_wants(config, PROFILE_FAULTS),
			.offcpu = config_wants(config, PROFILE_OFFCPU),
			.heap = profiles_heaps(config),
			.heap_is_busy = may_want_heaps(config),
			.loads_late = !config->oneshot,
			.deaths = !config->oneshot,
			.heap_peaks = config->heap_snapshot == CONFIG_SNAPSHOT_PEAK,
			.frame_pointers_only = config->unwinder == CONFIG_UNWINDER_FP,
			.samples_per_window = config->interval_ns / tuning_period_ns(config),
			/* Each sample of a second may be of another. */
			.processes_per_cpu = config->oneshot ? 0 : config->frequency_hz,
			.wait_period_ns = MIN(tuning_period_ns(config), MAX_WAIT_PERIOD_NS),
			.ring_bytes = ring_bytes(config, dense_heap),
			.pool_bytes = config->unwind_table_bytes,
			.heap_sample_bytes = config->heap_sample_bytes,
			.heap_live_blocks = config->heap_live_samples ?: (dense_heap ? 512 : 32) * KIB,
			.by_pid = config->pids.len || config->command,
			.follow_forks = config->command || (config->pids.len && !config->no_children),
			.nr_cgroups = config->cgroups.len,
		},
		.period_ns = tuning_period_ns(config),
		.fault_period = config->fault_period,
		.without_bpf = config->unwinder == CONFIG_UNWINDER_PERF,
		.trust_kernel = config->trust_kernel,
		.fine_thread_clocks = config->oneshot,
		.copy_only = config->unwinder != CONFIG_UNWINDER_AUTO,
		.program_labels = config->program_labels == CONFIG_PROGRAM_LABELS_ON,
		.patience_ns = (config->oneshot ? 30 : 2) * NS_PER_SEC,
		.event_pause_ns = event_pause_ns(config),
		.lazy_events = !config->oneshot && !may_want_heaps(config),
		.max_held_bytes = 64 * MIB,
	};
}

struct heap_options tuning_heap(const struct config *config)
{
	return (struct heap_options){ .use_library = uses_library(config),
				      .use_uprobes = uses_uprobes(config),
				      .inject = config->heap_mode == CONFIG_HEAP_INJECT,
				      .asked = config_wants(config, PROFILE_MEMORY),
				      .whole_host = is_whole_host(config),
				      .has_command = config->command,
				      .merges_windows = config->oneshot,
				      .keep_all_faults = config_wants(config, PROFILE_FAULTS),
				      .mean_bytes = config->heap_sample_bytes,
				      .go_poll_ns = go_poll_ns(config) };
}
