/* The run's counters: what was sampled, how whole it was, and every loss by cause. */
#pragma once

#include "agent/delivery/delivery.h"
#include "bpf/abi/shared.h"
#include "capture/capture.h"
#include "discovery/discovery.h"
#include "heap/heap.h"

/* Of the samples that reached a profile. Allocations count as the objects that they stand for. */
struct kind_stats {
	uint64_t samples;
	uint64_t by_end[NR_STACK_ENDS];
	uint64_t named; /* every frame has a name */
	uint64_t walked_in_kernel;
	uint64_t excluded; /* these alone reached no profile */
};

struct stats {
	struct kind_stats kinds[NR_SAMPLE_KINDS];
	uint64_t bpf[NR_BPF_COUNTERS];
	uint64_t windows, lost_in_window, labels_kept_local;
	uint64_t files, files_pending, lines_pending, files_unparsed, indexer_restarts;
	uint64_t memory_limit_bytes, memory_evictions, windows_slowed;
	struct capture_stats capture;
	struct heap_stats heap;
	struct discovery_stats discovery;
	struct delivery_stats delivery;
};

enum stat_class {
	STAT_PLAIN,
	STAT_TRUNCATION, /* the sample counts, but its stack is cut short */
	STAT_LOSS,
};

struct stat_row {
	const char *name;
	size_t offset; /* of a uint64_t in struct stats */
	enum stat_class class;
	const char *meaning; /* reads on from a number */
	bool is_gauge;	     /* it can fall */
};

extern const struct stat_row stat_rows[];
extern const size_t nr_stat_rows;

uint64_t stats_value(const struct stats *stats, const struct stat_row *row);
/* Appends one JSON object. */
void stats_to_json(const struct stats *stats, struct bytes *out);
