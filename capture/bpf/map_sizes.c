#include "capture/bpf/map_sizes.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/log.h"
#include "bpf/programs/programs.skel.h"
#include "capture/bpf/programs_private.h"

/* Probes that were preempted in mid-walk hold these. */
#define SPARE_PROBE_SCRATCH 64
#define MAX_OPEN_CALLS 4096
#define MAX_MOVING_BLOCKS 512
#define USUAL_PROCESSES_PER_CPU 32
#define PROCESS_TABLE_PARTS 16 /* of the maps' bytes */
/* The kernel's struct htab_elem and struct bucket. */
#define HASH_ENTRY_BYTES 48
#define HASH_BUCKET_BYTES 16
#define LIVE_BLOCK_BYTES \
	(HASH_ENTRY_BYTES + HASH_BUCKET_BYTES + sizeof(struct live_key) + sizeof(struct live_block))
#define MIN_WAIT_SLOTS 32768
#define MAX_WAIT_SLOTS (1 << 20)
#define SLOTS_PER_THREAD 8
#define LEAST_SHRUNK_BYTES (UINT64_C(1) << 20)

static uint32_t pow2_between(uint64_t value, uint32_t low, uint32_t high)
{
	return (uint32_t)round_up_pow2(MIN(MAX(value, low), high));
}

/* The samples of a process that has no table are copied, at several times the cost. */
static uint32_t nr_process_sets(uint64_t cpus, const struct programs_options *options)
{
	uint64_t affordable =
		options->max_bytes / PROCESS_TABLE_PARTS / sizeof(struct process_table);
	uint64_t wanted = MIN(cpus * options->processes_per_cpu, affordable);

	return pow2_between(MAX(wanted, cpus * USUAL_PROCESSES_PER_CPU) / TABLE_WAYS, 64, 1024);
}

/* For this host's threads, whose number ends the fourth field of /proc/loadavg. */
static uint32_t nr_wait_sets(void)
{
	AUTO(bytes) struct bytes text = {};
	struct error err;
	const char *slash = file_read(AT_FDCWD, "/proc/loadavg", 4096, &text, &err) < 0 ?
				    NULL :
				    strchr((char *)text.items, '/');
	uint64_t slots = slash ? strtoull(slash + 1, NULL, 10) * SLOTS_PER_THREAD : 0;

	return (uint32_t)round_up_pow2(MIN(MAX(slots, MIN_WAIT_SLOTS), MAX_WAIT_SLOTS)) / WAIT_WAYS;
}

static void size_maps(struct programs *programs, const struct programs_options *options)
{
	struct programs_bpf *bpf = programs->bpf;
	uint32_t cpus = programs->samples.nr_cpus;
	uint32_t probe_scratch =
		options->heap ? 2 * cpus + SPARE_PROBE_SCRATCH / (options->heap_is_busy ? 1 : 4) :
				1;
	uint32_t wait_sets = options->offcpu ? nr_wait_sets() : 1;

	programs->samples.nr_scratch = cpus + probe_scratch + (options->offcpu ? 2 * cpus + 1 : 0);
	programs->samples.ring_bytes = round_up_pow2(options->ring_bytes);
	programs->samples.nr_count_slots =
		pow2_between(options->heap_is_busy || options->faults || options->offcpu ?
				     UINT32_MAX :
				     options->samples_per_window,
			     256, 4096);
	programs->walk.nr_process_sets = nr_process_sets(cpus, options);
	programs->walk.nr_pool_units = (uint32_t)(options->pool_bytes / ROWS_ALIGN);
	programs->walk.nr_granule_sets = pow2_between(options->pool_bytes / 4096, 64, 1 << 16);

	bpf->rodata->nr_cpus = cpus;
	bpf->rodata->max_live_blocks = options->heap_live_blocks;
	bpf->rodata->nr_probe_scratch = probe_scratch;
	bpf->rodata->first_wait_scratch = cpus + probe_scratch;
	bpf->rodata->nr_label_sets = programs->walk.nr_process_sets;
	bpf->rodata->nr_wait_sets = wait_sets;
	bpf->rodata->ring_size = programs->samples.ring_bytes;
	bpf->rodata->nr_count_slots = programs->samples.nr_count_slots;
	bpf->rodata->nr_process_sets = programs->walk.nr_process_sets;
	bpf->rodata->nr_runtime_sets = programs->walk.nr_process_sets;
	bpf->rodata->nr_code_sets = programs->walk.nr_process_sets;
	bpf->rodata->nr_granule_sets = programs->walk.nr_granule_sets;
	bpf->rodata->nr_cached_rules = pow2_between((uint64_t)cpus * 512, 4096, 1 << 16);

	const struct {
		struct bpf_map *map;
		uint64_t entries;
	} sizes[] = {
		{ bpf->maps.scratch_space, programs->samples.nr_scratch },
		{ bpf->maps.cpu_states, cpus },
		{ bpf->maps.records, programs->samples.ring_bytes },
		{ bpf->maps.count_slots, (uint64_t)cpus * 2 * programs->samples.nr_count_slots },
		{ bpf->maps.process_tables, (uint64_t)programs->walk.nr_process_sets * TABLE_WAYS },
		{ bpf->maps.runtime_tables, (uint64_t)programs->walk.nr_process_sets * TABLE_WAYS },
		{ bpf->maps.code_tables, (uint64_t)programs->walk.nr_process_sets * TABLE_WAYS },
		{ bpf->maps.granule_sets, programs->walk.nr_granule_sets },
		{ bpf->maps.row_pool, programs->walk.nr_pool_units },
		{ bpf->maps.cached_rules, bpf->rodata->nr_cached_rules },
		{ bpf->maps.scope_pids, options->by_pid ? PID_LIMIT / 64 : 1 },
		{ bpf->maps.label_sources, (uint64_t)programs->walk.nr_process_sets * TABLE_WAYS },
		{ bpf->maps.wait_sets, wait_sets },
		{ bpf->maps.waits, (uint64_t)wait_sets * WAIT_WAYS },
		{ bpf->maps.wait_cpus, options->offcpu ? cpus : 1 },
		{ bpf->maps.clock_offsets, options->offcpu ? cpus : 1 },
		{ bpf->maps.throttle_notes, options->offcpu ? NR_THROTTLE_NOTES : 1 },
		{ bpf->maps.bells, options->offcpu ? cpus : 1 },
		{ bpf->maps.exclusions, NR_EXCLUSION_SETS },
		{ bpf->maps.open_calls, options->heap_is_busy ? MAX_OPEN_CALLS : 1 },
		{ bpf->maps.heap_budgets, options->heap_is_busy ? MAX_HEAP_BUDGETS : 1 },
		{ bpf->maps.heap_clocks, options->heap_is_busy ? MAX_OPEN_CALLS : 1 },
		{ bpf->maps.heap_alarms, (uint64_t)getpagesize() },
		{ bpf->maps.moving_blocks, options->heap ? MAX_MOVING_BLOCKS + 8 * cpus : 1 },
		{ bpf->maps.live_blocks, options->heap ? options->heap_live_blocks : 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		bpf_map__set_max_entries(sizes[i].map, (uint32_t)sizes[i].entries);
}

static uint64_t bytes_of(const struct bpf_map *map)
{
	uint64_t entries = bpf_map__max_entries(map), value = align_up(bpf_map__value_size(map), 8);
	uint64_t entry = HASH_ENTRY_BYTES + align_up(bpf_map__key_size(map), 8) + value;

	if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
		return entries;
	if (bpf_map__type(map) == BPF_MAP_TYPE_HASH || bpf_map__type(map) == BPF_MAP_TYPE_LRU_HASH)
		return entries * entry + round_up_pow2(entries) * HASH_BUCKET_BYTES;
	return entries * value;
}

static uint64_t total_bytes(const struct programs *programs)
{
	const struct bpf_map *map;
	uint64_t total = 0;

	bpf_object__for_each_map(map, programs->bpf->obj)
		total += align_up(bytes_of(map), getpagesize());
	return total;
}

/* False if all are as small as is of any use. */
static bool halve_largest(struct programs_options *options)
{
	uint64_t live_bytes = options->heap ? options->heap_live_blocks * LIVE_BLOCK_BYTES : 0;
	uint64_t largest = MAX(live_bytes, MAX(options->ring_bytes, options->pool_bytes));

	if (largest < 2 * LEAST_SHRUNK_BYTES)
		return false;
	if (largest == live_bytes)
		options->heap_live_blocks /= 2;
	else if (largest == options->ring_bytes)
		options->ring_bytes /= 2;
	else
		options->pool_bytes /= 2;
	return true;
}

void map_sizes_choose(struct programs *programs, const struct programs_options *options)
{
	struct programs_options fitted = *options;

	do {
		size_maps(programs, &fitted);
		programs->samples.map_bytes = total_bytes(programs);
	} while (programs->samples.map_bytes > options->max_bytes && halve_largest(&fitted));
	if (fitted.pool_bytes < options->pool_bytes)
		log_info("--memory-limit leaves %" PRIu64 " KiB for --unwind-table-size",
			 fitted.pool_bytes >> 10);
	if (fitted.heap_live_blocks < options->heap_live_blocks)
		log_info("--memory-limit leaves %" PRIu64 " for --heap-live-samples",
			 fitted.heap_live_blocks);
}
