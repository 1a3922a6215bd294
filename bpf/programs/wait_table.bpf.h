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

/* @state is 0 for a thread that could go on running. */
static __always_inline void begin_wait(struct task_struct *task, __u32 state, __u64 now_ns)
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

/* It also fires for a thread that is still queued: preempted, or left by a delayed dequeue. */
SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct wait *wait = array_at(&waits, wait_slot(address_of(task)));

	if (wait && wait->since_ns && !wait->woken_ns)
		wait_for_cpu(wait, task, scheduler_ns(task));
	return 0;
}
