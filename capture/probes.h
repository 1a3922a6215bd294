/* The loaded BPF programs and their maps. The other files here each use a part of them. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"
#include "bpf/labels.h"
#include "bpf/runtime.h"
#include "bpf/waits.h"
#include "capture/uprobe.h"

struct probes_options {
	const char *cache_dir; /* or NULL */
	bool cpu, faults, heap, offcpu;
	bool frame_pointers_only;
	uint64_t samples_per_window; /* on one CPU */
	uint64_t processes_per_cpu;  /* that are worth a table, if that is more than usual */
	uint64_t wait_period_ns;     /* the least mean time between one CPU's samples of waits */
	uint64_t ring_bytes, pool_bytes;
	uint64_t max_bytes; /* for all maps. Those two and the live blocks shrink to fit, if they
			       can. */
	uint64_t heap_sample_bytes, heap_live_blocks;
	bool heap_is_busy; /* expect many more allocation samples than CPU samples */
	bool heap_peaks;
	bool heap_later; /* leave its program to probes_load_heap() */

	bool by_pid, follow_forks; /* with neither pids nor cgroups, everything is in scope */

	size_t nr_cgroups;
};

/* Page faults tell what a heap profile that was asked for cannot. */
static inline bool probes_sample_faults(const struct probes_options *options)
{
	return options->faults || (options->heap && options->heap_is_busy);
}

struct probes_view {
	void *at;
	size_t size;
};

struct probes {
	struct probes_bpf *bpf;
	uint32_t nr_cpus; /* possible ones */
	uint32_t nr_scratch;
	enum uprobe_link_type link_type; /* that the heap program was loaded for */

	int cpu_program, fault_program, heap_program;
	int ring_map, live_map, heap_alarm_map;
	int types_fd;		     /* the kernel's, until the last program is loaded */
	struct probes_bpf *late_bpf; /* holds the heap's program, if that came later */
	size_t ring_bytes;
	uint64_t map_bytes;

	/* Shared with the kernel. */
	uint32_t *epoch, *pool_seq;
	struct cpu_state *cpus;
	struct count_slot *counts;
	struct process_table *process_tables;
	struct runtime_table *runtime_tables; /* as many as of process_tables */
	bool *has_runtimes;
	__u64 *symbol_seed;
	struct granule_set *granule_sets;
	uint8_t *pool;
	uint64_t *scope_pids;
	struct exclusion_set *exclusions;
	bool *has_exclusions;
	struct heap_budget *heap_budgets;
	struct growth_filter *growth_filter;
	__s64 *live_entries;
	const struct wait *waits;
	struct label_source *label_sources;
	bool *has_label_sources;
	uint32_t nr_count_slots, nr_process_sets, nr_granule_sets, nr_pool_units;

	VEC(struct probes_view) views;
};

/* Loads the programs and attaches those on tracepoints. No sample is taken yet. */
MUST_CHECK int probes_load(const struct probes_options *options, struct probes **out,
			   struct error *err);
/*
 * Whether probes_load() failed for the host's policy or for something that its kernel lacks, so
 * that we should do without BPF. Any other fault should be mended.
 */
bool probes_were_refused(int code);
/* Whether bpf() still serves our maps with the capabilities now in effect. */
bool probes_are_reachable(const struct probes *probes);
/*
 * The verifier takes longest over the heap's program, so CPUs can be sampled meanwhile. Does
 * nothing unless that was left for later.
 */
MUST_CHECK int probes_load_heap(struct probes *probes, struct error *err);
void probes_free(struct probes *probes); /* accepts NULL */

/* Brings @pid into scope. A command stays out of it until its exec. */
void probes_choose_pid(struct probes *probes, pid_t pid, bool is_command);
/* @nth is below nr_cgroups. */
void probes_choose_cgroup(struct probes *probes, size_t nth, struct scope_cgroup cgroup);
/* Summed over CPUs, since the start. */
uint64_t probes_counter(const struct probes *probes, enum bpf_counter counter);
/* "function" or "function [module]", valid until the next call; NULL if it has no name. */
const char *probes_kernel_name(struct probes *probes, uint64_t addr);
