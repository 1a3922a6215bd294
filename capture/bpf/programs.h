/*
 * Loads the BPF programs, and maps their tables into our memory. Other modules reach the tables
 * through three views, one for each subject: sampling, walking stacks, and the heap.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"
#include "base/workers.h"
#include "bpf/abi/code.h"
#include "bpf/abi/labels.h"
#include "bpf/abi/runtime.h"
#include "bpf/abi/waits.h"
#include "capture/bpf/slots.h"
#include "capture/uprobe.h"

struct programs_options {
	const char *cache_dir; /* or NULL */
	bool cpu, faults, heap, offcpu;
	bool frame_pointers_only;
	uint64_t samples_per_window; /* on one CPU */
	uint64_t processes_per_cpu;  /* that are worth a table, if that is more than usual */
	uint64_t wait_period_ns;     /* the least mean time between one CPU's samples of waits */
	uint64_t ring_bytes, pool_bytes;
	/* For all maps. Those two and the live blocks shrink to fit, if they can. */
	uint64_t max_bytes;
	uint64_t heap_sample_bytes, heap_live_blocks;
	bool heap_is_busy; /* expect many more allocation samples than CPU samples */
	bool heap_peaks;
	bool loads_late; /* the programs that walk stacks wait for programs_load_late() */
	bool deaths;	 /* only with that */

	bool by_pid, follow_forks; /* with neither pids nor cgroups, everything is in scope */

	size_t nr_cgroups;
};

/* Page faults tell what a heap profile that was asked for cannot. */
static inline bool programs_sample_faults(const struct programs_options *options)
{
	return options->faults || (options->heap && options->heap_is_busy);
}

/* The pointers in these views are to memory that is shared with the kernel. */
struct sample_maps {
	int cpu_program, fault_program, ring_map;
	uint32_t nr_cpus; /* possible ones */
	uint32_t nr_scratch, nr_count_slots;
	size_t ring_bytes;
	uint64_t map_bytes; /* of all the maps, in every view */
	uint32_t *epoch;
	struct cpu_state *cpus;
	struct count_slot *counts;
	struct exclusion_set *exclusions;
	bool *has_exclusions;
	const struct wait *waits;
};

struct walk_maps {
	struct slots process_tables; /* of struct process_table */
	struct slots runtime_tables; /* of struct runtime_table */
	struct slots code_tables;    /* of struct code_table */
	struct slots label_sources;  /* of struct label_source */
	bool *has_runtimes, *has_label_sources;
	__u64 *symbol_seed;
	struct granule_set *granule_sets;
	uint8_t *pool;
	uint32_t *pool_seq;
	uint32_t nr_process_sets, nr_granule_sets, nr_pool_units;
};

struct heap_maps {
	int program, live_map, alarm_map;
	enum uprobe_link_type link_type; /* that the program was loaded for */
	struct heap_budget *budgets;
	struct growth_filter *growth_filter;
	__s64 *live_entries;
};

struct programs;

/* Loads the programs and attaches those on tracepoints. No sample is taken yet. */
MUST_CHECK int programs_load(const struct programs_options *options, struct programs **out,
			     struct error *err);
/*
 * Whether programs_load() failed for the host's policy or for something that its kernel lacks, so
 * that we should do without BPF. Any other fault should be mended.
 */
bool programs_were_refused(int code);
/* Whether bpf() still serves our maps with the capabilities now in effect. */
bool programs_are_reachable(const struct programs *programs);
/*
 * The verifier takes long over each program that walks stacks. Those for heaps, wakers and deaths
 * can wait for this call, which loads them on a worker, so that CPUs are sampled and the samples
 * read meanwhile. @code and @err are the worker's until programs_await_loading() is false.
 */
void programs_load_late(struct programs *programs, struct workers *workers, int *code,
			struct error *err);
/* Frees a megabyte, once those programs are attached. programs_waking() must not follow. */
void programs_forget_late_object(struct programs *programs);
bool programs_await_loading(const struct programs *programs);
void programs_free(struct programs *programs); /* accepts NULL */

/* Brings @pid into scope. A command stays out of it until its exec. */
void programs_choose_pid(struct programs *programs, pid_t pid, bool is_command);
/* @nth is below nr_cgroups. */
void programs_choose_cgroup(struct programs *programs, size_t nth, struct scope_cgroup cgroup);
/* Summed over CPUs, since the start. */
uint64_t programs_counter(const struct programs *programs, enum bpf_counter counter);
/* "function" or "function [module]", valid until the next call; NULL if it has no name. */
const char *programs_kernel_name(struct programs *programs, uint64_t addr);

/* These live as long as @programs, and return NULL if it is NULL. */
const struct sample_maps *programs_sample_maps(const struct programs *programs);
const struct walk_maps *programs_walk_maps(const struct programs *programs);
const struct heap_maps *programs_heap_maps(const struct programs *programs);
/* For a module that attaches programs of its own. */
struct programs_bpf *programs_skeleton(const struct programs *programs);
/* The best of the programs for sched_waking that have been loaded. */
struct bpf_program *programs_waking(const struct programs *programs);
