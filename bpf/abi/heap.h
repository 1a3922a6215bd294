/* What the heap's BPF programs share with user space: probes, their budgets and sampled blocks. */
#pragma once

#include "bpf/abi/heap_call.h"
#include "bpf/abi/shared.h"

#define SITE_ENTRIES_ONLY 1 /* no return and no free is probed, so count the call as it begins */
#define SITE_RETURNS_BY_SITES 2

/* A probe's cookie. */
union heap_site {
	__u64 cookie;
	struct {
		__u8 call; /* enum heap_call */
		__u8 flags;
		__u16 budget;  /* which one pays for it; 0 for none */
		__u32 cost_ns; /* of one trap */
	};
};

#define MAX_HEAP_BUDGETS 4096

/*
 * A phase is one spell of uprobes on one target's allocators. Its samples carry its number, whose
 * low bits pick its budget. See bpf/abi/heap_debt.h.
 */
struct heap_budget {
	__u64 paid_until_ns;
	__u64 credit_ns; /* how far ahead of the present paid_until_ns may be */
	__u64 last_trap_ns, alarm_ns;
	__u32 slowness; /* run time that repays 1 ns of cost, in units of 1/16 ns; 0 for no limit */
	__u32 phase;
	__u32 spent;	/* the probes are coming off, and no sample of the phase is of any use */
	__u32 crowd_ns; /* what other targets' probes on the same file add to each trap */
};

static inline int heap_phase_is_whole(const struct heap_budget *budgets, __u32 phase)
{
	const struct heap_budget *budget = &budgets[phase % MAX_HEAP_BUDGETS];

	return budget->phase == phase && !budget->spent;
}

#define GROWTH_FILTER_BITS 4096

/* While it is on, a process's page faults are sampled only if the bit for its pid is set. */
struct growth_filter {
	__u64 is_on;
	__u64 pids[GROWTH_FILTER_BITS / 64];
};

/*
 * Beside its blocks, the table of sampled blocks has two more sorts of entry, which these addresses
 * mark. LIVE_HEAP is a process's struct live_heap. With peak snapshots, LIVE_FREED with a trace's
 * hash holds what has been freed of the heap of the peak at time_ns.
 */
#define LIVE_HEAP 0
#define LIVE_FREED (1ULL << 63)

struct live_heap {
	__s64 blocks, bytes;
	__s64 peak_bytes;
	__u64 peak_ns;
};

struct live_key {
	struct process_key process;
	__u64 addr;
};

/* A sampled allocation that has not been freed. */
struct live_block {
	__u64 hash; /* of its trace */
	__u64 count, bytes;
	__u64 time_ns;
};

_Static_assert(sizeof(struct live_heap) == sizeof(struct live_block), "they share a table");
