/* What the heap's BPF programs share with user space: probes, their budgets and sampled blocks. */
#pragma once

#include "bpf/shared.h"

/* What a probe is on. For an allocator's function, how it takes its arguments. */
enum heap_call {
	HEAP_IGNORED,
	HEAP_MALLOC,	     /* (size) */
	HEAP_SIZE_FIRST,     /* (size, ...), and may call malloc */
	HEAP_NEW,	     /* likewise, and may throw */
	HEAP_CALLOC,	     /* (count, size) */
	HEAP_REALLOC,	     /* (old, size) */
	HEAP_REALLOCARRAY,   /* (old, count, size) */
	HEAP_MEMALIGN,	     /* (alignment, size) */
	HEAP_POSIX_MEMALIGN, /* (out, alignment, size) */
	HEAP_FREE,	     /* (old) */
	HEAP_RETURN_PROBE,   /* the kernel's, on any of those */
	HEAP_RETURN_SITE,    /* a plain probe on a return instruction */
	HEAP_LIBRARY,	     /* the sampling library's event site */
};

#define SITE_ENTRIES_ONLY 1 /* no return and no free is probed, so count the call as it begins */
#define SITE_RETURNS_BY_SITES 2
#define SITE_CHOSEN 4 /* in BPF alone: the call was sampled as it began */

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

#define MAX_HEAP_BUDGETS 1024

/* What one target's probes have cost it. The counts never restart. */
struct heap_budget {
	/* Each trap moves this on by its cost over the allowed share of time, from now at the
	 * least. */
	__u64 paid_until_ns;
	__u64 cost_ns, calls, bytes;
	__u64 mean_bytes; /* between samples, in this phase */
	__u32 phase;
	__u32 spent;	      /* the notice has been sent */
	__u32 return_cost_ns; /* where a return shares the cookie of its entry */
	__u32 slowness;	      /* a nanosecond of cost takes this many 16ths of one to pay off */
	__u64 credit_ns;      /* how far ahead of the present paid_until_ns may be */
};

/* The whole table of sampled blocks, which thins new ones out as it fills. */
struct live_totals {
	__u64 blocks, bytes;
};

/*
 * With peak snapshots, the table has two more sorts of entry. A process's LIVE_PEAK holds its bytes
 * in use (in count), and the most that there have been and when. LIVE_FREED with a trace's hash
 * holds what has been freed of the heap of the peak at time_ns.
 */
#define LIVE_PEAK 0
#define LIVE_FREED (1ULL << 63)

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
