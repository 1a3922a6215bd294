/* What BPF and user space share about time off the CPU. */
#pragma once

#include "bpf/abi/shared.h"

enum wait_reason {
	WAIT_SLEEP,
	WAIT_IO,
	WAIT_UNINTERRUPTIBLE,
	WAIT_STOPPED,
	WAIT_RUNQUEUE,
	WAIT_THROTTLED,
	WAIT_IDLE, /* a kernel thread with nothing to do; never reported */
	NR_WAIT_REASONS = WAIT_IDLE,
};

static inline __u32 wait_flags(__u32 reason)
{
	return reason << TRACE_WAIT_SHIFT & TRACE_WAIT_MASK;
}

static inline enum wait_reason wait_reason_of(const struct trace_head *head)
{
	return (head->flags & TRACE_WAIT_MASK) >> TRACE_WAIT_SHIFT;
}

/* A wait's waker is one of these, or the waker_reference() of a SAMPLE_WAKER in the same window. */
enum {
	WAKER_UNKNOWN,
	WAKER_OUTSIDER, /* a thread out of scope had the CPU */
	WAKER_IDLE_CPU, /* nothing had it: the wait was for the CPU to wake */
};

static inline __u32 waker_reference(__u64 hash)
{
	return (__u32)(hash >> 32) | 1U << 31;
}

#define WAIT_WAYS 8
#define NR_THROTTLE_NOTES 4096
#define SAMPLES_PER_PERIOD 16 /* of pacing */

/* The threads that own the next WAIT_WAYS of the table's waits. A thread keeps its place. */
struct wait_set {
	__u64 tasks[WAIT_WAYS];
};

/* A thread's time from leaving a CPU to getting one again, by the scheduler's clock. */
struct wait {
	__u64 began_ns;	    /* 0 while it runs */
	__u64 since_ns;	    /* the start of what is not yet reported; 0 while it runs */
	__u64 woken_ns;	    /* when it became runnable, or 0 */
	__u64 queue;	    /* its cgroup's run queue then, */
	__u64 throttled_ns; /* and for how long that had ever been throttled */
	__u64 born_ns;	    /* tells the thread from an earlier one at its address */
	__u32 reason;	    /* for the time before woken_ns */
	__u32 waker;
	/*
	 * The time before woken_ns is sampled if it is over due_ns, drawn from below threshold_ns.
	 */
	__u32 threshold_ns, due_ns;
};

enum {
	PART_BLOCKED,
	PART_QUEUED,
	PART_THROTTLED,
	NR_WAIT_PARTS,
};

/* A wait's nanoseconds, by cause. */
struct wait_parts {
	__u64 ns[NR_WAIT_PARTS];
	__u64 blocked_reason;
};

static inline __u32 wait_part_reason(const struct wait_parts *parts, int nth)
{
	return nth == PART_BLOCKED ? (__u32)parts->blocked_reason :
	       nth == PART_QUEUED  ? WAIT_RUNQUEUE :
				     WAIT_THROTTLED;
}

/* The iterator writes this for a thread that is still waiting, then a cursor and a trace. */
struct sleeper_note {
	struct wait_parts parts;
	__u64 began_ns;
	__u64 stack_end; /* how far to copy */
	__u64 slot;	 /* of its struct wait */
	__u64 thread_pointer;
};

_Static_assert(sizeof(struct wait_set) == 64, "a wait_set is one cache line");
_Static_assert(sizeof(struct wait) == 64 && sizeof(struct sleeper_note) == 64, "layout changed");
