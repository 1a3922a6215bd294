/*
 * Who had the CPU while a thread waited for it. Each CPU remembers its last few turns. For a
 * sampled wait, the holder is whoever ran at a random moment of it, so over many waits each
 * neighbour is blamed in proportion to the time that it took.
 */
#pragma once

#include "bpf/programs/cpu.bpf.h"
#include "bpf/programs/wait_table.bpf.h"

#define NR_TURNS 32

struct turn {
	__u64 end_ns;
	__u64 task;    /* 0 for the idle task */
	__u64 born_ns; /* the task may be gone by the time that we look */
};

struct turns {
	__u64 count;
	struct turn last[NR_TURNS];
};

/* Of the agent's program file, which its helper processes share. */
__u64 own_inode;

static __always_inline __u64 program_inode(struct task_struct *task)
{
	return (__u64)BPF_CORE_READ(task, mm, exe_file, f_inode);
}

static __always_inline void end_turn(struct turns *turns, struct task_struct *task, __u64 now_ns)
{
	turns->last[turns->count++ % NR_TURNS] =
		(struct turn){ now_ns, task->pid ? address_of(task) : 0, task->start_time };
}

/* Starts a waker's sample for the thread at @address, with no frames. False if it is not wanted. */
__noinline int begin_other_sample(struct scratch *s, __u64 address)
{
	struct task_struct *task = (void *)address, *leader = BPF_CORE_READ(task, group_leader);
	__u32 pid = pid_of_any(task);

	if (!s || !task_in_scope(address, pid) ||
	    (!scope_by_pid && program_inode(task) == own_inode))
		return false;

	struct trace_head *head = &s->head;
	struct cgroup *cgroup = label_cgroup(task);
	__u16 scratch = head->scratch;

	__builtin_memset(head, 0, sizeof(*head));
	head->type = RECORD_TRACE;
	head->scratch = scratch;
	head->kind = SAMPLE_WAKER;
	head->flags = BPF_CORE_READ(task, flags) & PF_KTHREAD ? TRACE_KERNEL_THREAD : 0;
	head->count = COUNT_ONE;
	head->time_ns = bpf_ktime_get_ns();
	head->epoch = READ_ONCE(epoch);
	head->process.start_ns = BPF_CORE_READ(leader, start_time);
	head->process.pid = pid;
	head->process.exec_id = BPF_CORE_READ(task, self_exec_id);
	head->cgroup = BPF_CORE_READ(cgroup, kn, id);
	bpf_core_read(head->comm, NAME_SIZE, &leader->comm);
	head->hash = mix(SAMPLE_WAKER, exclusion_of_process(head));
	if (has_exclusions && (has_exclusion(exclusion_of_cgroup(head->cgroup)) ||
			       has_exclusion(exclusion_of_process(head))))
		return false;
	announce_cgroup(s, address);
	return true;
}

/* Returns the reference to the sample. */
static __always_inline __u32 submit_waker(struct scratch *s)
{
	__u64 *writers = enter_window(s);

	if (!writers)
		return WAKER_UNKNOWN;

	bool is_sent = submit_sample(s);

	leave_window(writers);
	return is_sent ? waker_reference(s->head.hash) : WAKER_UNKNOWN;
}

/*
 * The turn at the moment that @random picks from the last @waited_ns, or from as much as is known.
 */
__noinline int pick_turn(const struct turns *turns, __u64 waited_ns, __u32 random)
{
	if (!turns)
		return 0;

	__u64 count = turns->count, found = count - 1;
	__u64 now_ns = turns->last[found % NR_TURNS].end_ns;
	__u64 known_ns = now_ns - turns->last[count % NR_TURNS].end_ns;
	__u64 back_ns = (waited_ns < known_ns ? waited_ns : known_ns) * (random >> 16) >> 16;

	for (__u64 age = 2; age < NR_TURNS; age++) {
		if (turns->last[(count - age) % NR_TURNS].end_ns + back_ns <= now_ns)
			break;
		found = count - age;
	}
	return found % NR_TURNS;
}

/* Call it after end_turn(). Returns a reference to a sample of the holder. */
__noinline __u32 sample_holder(struct scratch *s, const struct turns *turns, __u64 waited_ns)
{
	if (!s || !turns)
		return WAKER_UNKNOWN;

	__u32 nth = pick_turn(turns, waited_ns, bpf_get_prandom_u32());
	const struct turn *turn = &turns->last[nth % NR_TURNS];
	struct task_struct *task = (void *)turn->task;

	if (!task)
		return WAKER_IDLE_CPU;
	if (BPF_CORE_READ(task, start_time) != turn->born_ns || !BPF_CORE_READ(task, thread_pid))
		return WAKER_UNKNOWN;
	return begin_other_sample(s, turn->task) ? submit_waker(s) : WAKER_OUTSIDER;
}
