/*
 * Who ended a wait. The waking tracepoint runs in the thread that does the waking, so when the wait
 * is one that will be sampled, that thread's stack is submitted as a sample of its own. The wait
 * keeps a reference to that sample, and user space joins the two.
 */
#pragma once

#include "bpf/programs/offcpu.bpf.h"

/* One for each CPU. A wait's own scratch space may be in use, awaiting its bell. */
static __always_inline struct scratch *waker_scratch(void)
{
	return wait_scratch(nr_cpus + 1 + bpf_get_smp_processor_id());
}

/*
 * An interrupt lands on whichever thread is running, and only the kernel's frames tell that from a
 * wake-up by the thread itself. So those are taken even outside the scope, but under the name of
 * the thread that @waited. User space keeps none of them but an interrupt's.
 */
static __always_inline __u32 sample_waker(void *ctx, struct task_struct *waited, bool may_walk)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct scratch *s = waker_scratch();

	if (!s || !begin_other_sample(s, address_of(waited)))
		return WAKER_UNKNOWN;

	bool is_wanted = begin_other_sample(s, address_of(task));

	if (!is_wanted) {
		begin_other_sample(s, address_of(waited));
		s->head.flags |=
			TRACE_OUTSIDER | (task->flags & PF_KTHREAD ? TRACE_KERNEL_OUTSIDER : 0);
	}

	long size = bpf_get_stack(ctx, s->frames, MAX_KERNEL_FRAMES * 8, 0);

	s->head.nr_kernel = size > 0 ? (__u64)size / 8 : 0;
	s->head.hash = mix(s->head.hash, s->head.flags);
	hash_kernel_frames(s);
	if (is_wanted && has_user_stack(task)) {
		if (!may_walk)
			return WAKER_UNKNOWN;
		add_user_stack(s, task, true);
	}
	return submit_waker(s);
}

/* It also fires for a thread that has yet to leave its CPU, or that was preempted. */
static __always_inline int note_waking(__u64 *args, bool may_walk)
{
	struct task_struct *task = (void *)args[0];
	struct wait *wait = array_at(&waits, wait_slot(address_of(task)));
	__u64 since_ns = wait ? READ_ONCE(wait->since_ns) : 0;

	if (!wait || !since_ns || wait->woken_ns)
		return 0;

	__u64 now_ns = waking_ns(task);

	wait_for_cpu(wait, task, now_ns);
	if (now_ns > since_ns + wait->due_ns && wait->reason != WAIT_IDLE)
		wait->waker = sample_waker(args, task, may_walk);
	return 0;
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *args)
{
	return note_waking(args, true);
}

/* The verifier takes long over a stack walk. This serves until on_waking has been loaded. */
SEC("tp_btf/sched_waking")
int on_waking_at_first(__u64 *args)
{
	return note_waking(args, false);
}
