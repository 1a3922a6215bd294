/* Timing every thread's waits. This runs at each switch, so it reads nothing but the scheduler. */
#pragma once

#include "bpf/abi/waits.h"
#include "bpf/common/state.bpf.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define TASK_FROZEN 0x8000

#define NO_WAIT_SLOT 0xffffffff
#define CLOCK_DRIFT_PARTS 2048 /* NTP slews by at most 500 parts in a million */
#define CLOCK_JUMP_NS 1000000

const volatile __u32 nr_wait_sets = 1;

/* Both are allocated ahead, since nothing may allocate under the scheduler's lock. */
ARRAY_MAP(wait_sets, struct wait_set, 0);
ARRAY_MAP(waits, struct wait, BPF_F_MMAPABLE);

/* The verifier lets no pointer be hashed, but takes a negated one for a number. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = (__u64)pointer;

	asm("%0 = -%0; %0 = -%0" : "+r"(address));
	return address;
}

static __always_inline __u32 wait_slot(__u64 task)
{
	__u32 nth = set_of(task, nr_wait_sets);
	const struct wait_set *set = array_at(&wait_sets, nth);

	for (__u32 way = 0; set && way < WAIT_WAYS; way++)
		if (set->tasks[way] == task)
			return nth * WAIT_WAYS + way;
	return NO_WAIT_SLOT;
}

__noinline __u32 claim_wait_slot(__u64 task)
{
	__u32 nth = set_of(task, nr_wait_sets);
	struct wait_set *set = array_at(&wait_sets, nth);

	for (__u32 way = 0; set && way < WAIT_WAYS; way++) {
		__u64 owner = __sync_val_compare_and_swap(&set->tasks[way], 0, task);

		if (!owner || owner == task)
			return nth * WAIT_WAYS + way;
	}
	counter_add(BPF_LOST_WAITS_FULL, 1);
	return NO_WAIT_SLOT;
}

/* Call it while the thread runs, so that the next owner finds no wait in progress. */
__noinline int release_wait_slot(__u64 task)
{
	struct wait_set *set = array_at(&wait_sets, set_of(task, nr_wait_sets));

	for (__u32 way = 0; set && way < WAIT_WAYS; way++)
		if (set->tasks[way] == task)
			set->tasks[way] = 0;
	return 0;
}

static __always_inline enum wait_reason blocked_reason(struct task_struct *task, __u32 state)
{
	if ((state & TASK_UNINTERRUPTIBLE) && !(state & TASK_NOLOAD))
		return BPF_CORE_READ_BITFIELD(task, in_iowait) ? WAIT_IO : WAIT_UNINTERRUPTIBLE;
	if (task->flags & PF_KTHREAD)
		return WAIT_IDLE;
	return state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN) ? WAIT_STOPPED : WAIT_SLEEP;
}

/*
 * The scheduler has just read this on @task's CPU, and a helper call costs more than all the rest.
 */
static __always_inline __u64 scheduler_ns(struct task_struct *task)
{
	return bpf_core_field_exists(struct cfs_rq, rq) ? task->se.cfs_rq->rq->clock :
							  bpf_ktime_get_ns();
}

/* By CPU: its scheduler's clock less CLOCK_MONOTONIC, or 0 until that is known. */
ARRAY_MAP(clock_offsets, __s64, 0);

/*
 * The scheduler's clock stands still between its updates, so a reading may be early but never late.
 * An offset therefore rises at once, and falls no faster than the two clocks can drift.
 */
__noinline int compare_clocks(__u64 now_ns, __u64 elapsed_ns)
{
	__s64 *offset = array_at(&clock_offsets, bpf_get_smp_processor_id());
	__s64 seen = now_ns - bpf_ktime_get_ns(), drift = elapsed_ns / CLOCK_DRIFT_PARTS;

	if (offset)
		*offset = (*offset && seen < *offset - drift && seen > *offset - CLOCK_JUMP_NS ?
				   *offset - drift :
				   seen) |
			  1;
	return 0;
}

/* The time now, by the clock of the CPU that @task last ran on. No scheduler has just read it. */
static __always_inline __u64 waking_ns(struct task_struct *task)
{
	const __s64 *offset = array_at(&clock_offsets,
				       bpf_core_field_exists(task->wake_cpu) ? task->wake_cpu : 0);

	return offset && *offset ? bpf_ktime_get_ns() + *offset : scheduler_ns(task);
}

static __always_inline bool can_throttle(void)
{
	return bpf_core_field_exists(struct cfs_rq, throttle_count);
}

/*
 * The kernel adds to this when a throttle lifts, whether it took the whole queue off the CPU or,
 * from Linux 6.18, one thread at a time. Before 6.5 it is kept only by the load tracker's clock.
 */
#define THROTTLED_NS(read, queue)                                          \
	(bpf_core_field_exists(struct cfs_rq, throttled_clock_self_time) ? \
		 read(queue, throttled_clock_self_time) :                  \
		 read(queue, throttled_clock_pelt_time))
#define READ_FIELD(pointer, field) ((pointer)->field)

static __always_inline void wait_for_cpu(struct wait *wait, struct task_struct *task, __u64 now_ns)
{
	if (can_throttle()) {
		struct cfs_rq *queue = task->se.cfs_rq;

		wait->queue = (__u64)queue;
		wait->throttled_ns = THROTTLED_NS(READ_FIELD, queue);
	}
	wait->woken_ns = now_ns;
}

/* @state is 0 for a thread that could go on running. For the last two, see struct wait. */
static __always_inline void begin_wait(struct task_struct *task, __u32 state, __u64 now_ns,
				       __u32 threshold_ns, __u32 due_ns)
{
	__u32 slot = wait_slot(address_of(task));
	struct wait *wait =
		array_at(&waits, slot == NO_WAIT_SLOT ? claim_wait_slot(address_of(task)) : slot);

	if (!wait)
		return;
	if (state) {
		wait->reason = blocked_reason(task, state);
		wait->woken_ns = 0;
	} else {
		wait_for_cpu(wait, task, now_ns);
	}
	wait->waker = WAKER_UNKNOWN;
	wait->threshold_ns = threshold_ns;
	wait->due_ns = due_ns;
	wait->born_ns = task->start_time;
	wait->began_ns = wait->since_ns = now_ns;
}

/* Leaves all the runnable time in PART_QUEUED. */
static __always_inline struct wait_parts parts_of(const struct wait *wait, __u64 since_ns,
						  __u64 now_ns)
{
	__u64 woken_ns = wait->woken_ns;

	if (!woken_ns || woken_ns > now_ns)
		woken_ns = now_ns;
	if (woken_ns < since_ns)
		woken_ns = since_ns;
	return (struct wait_parts){
		.ns = { wait->reason == WAIT_IDLE ? 0 : woken_ns - since_ns, now_ns - woken_ns },
		.blocked_reason = wait->reason,
	};
}

/* How much of @runnable_ns the thread's cgroup spent throttled. */
static __always_inline __u64 throttled_part(const struct wait *wait, __u64 runnable_ns)
{
	if (!can_throttle() || !runnable_ns)
		return 0;

	/* The thread may have moved since, and the queue may be gone. */
	struct cfs_rq *queue = (void *)wait->queue;
	__s64 ns = THROTTLED_NS(BPF_CORE_READ, queue) - wait->throttled_ns;

	return ns < 0 ? 0 : (__u64)ns < runnable_ns ? (__u64)ns : runnable_ns;
}

/* The last throttle of a run queue, as seen when one of its threads next got the CPU. */
struct throttle_note {
	__u64 queue, total_ns;
	__u64 start_ns, end_ns;
};

ARRAY_MAP(throttle_notes, struct throttle_note, 0);

/*
 * A thread may be put on another CPU's queue as it wakes, so that its wait has no earlier reading
 * of that queue's total. Returns how much of the time since @woken_ns the last throttle of @queue
 * took.
 */
__noinline __u64 note_throttle(__u64 queue, __u64 total_ns, __u64 woken_ns, __u64 now_ns)
{
	struct throttle_note *note = array_at(&throttle_notes, set_of(queue, NR_THROTTLE_NOTES));

	if (!note)
		return 0;
	if (note->queue != queue || total_ns < note->total_ns)
		*note = (struct throttle_note){ queue, total_ns };
	else if (total_ns > note->total_ns)
		*note = (struct throttle_note){ queue, total_ns,
						now_ns - (total_ns - note->total_ns), now_ns };

	__u64 start_ns = note->start_ns > woken_ns ? note->start_ns : woken_ns;

	return note->end_ns > start_ns ? note->end_ns - start_ns : 0;
}
