/*
 * The stack of a process that is about to die of a signal, or that the kernel killed for memory.
 * A thread takes its fatal signal in its own context, with its memory and registers intact and
 * before any core is dumped. The walk is that of a CPU sample, and nothing waits for user space.
 */
#pragma once

#include "bpf/programs/holders.bpf.h"

#define SIGKILL 9
#define SIGNAL_UNKILLABLE 0x40
/* Those that dump core: QUIT, ILL, TRAP, ABRT, BUS, FPE, SEGV, XCPU, XFSZ and SYS. */
#define CRASH_SIGNALS 0x830009f8
#define MM_ANONPAGES 1

/* Each program may have this many stacks at once, and then one a second. */
#define DEATH_BURST 8
#define DEATH_GAP_NS 1000000000ULL
#define NR_DEATH_RATES 512
#define NR_RECENT_DEATHS 512

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* From Linux 6.2. */
struct percpu_counter {
	__s64 count;
};

struct mm_struct___per_cpu {
	struct percpu_counter rss_stat[4];
};

struct mm_rss_stat {
	struct {
		long counter;
	} count[4];
};

struct mm_struct___atomic {
	struct mm_rss_stat rss_stat;
};

#pragma clang attribute pop

/* By a hash of the program and the cause: the time by which its past stacks are paid for. */
__u64 death_debts_ns[NR_DEATH_RATES];
/* By their hashes. The threads of several processes may be dying at once. */
__u64 recent_deaths[NR_RECENT_DEATHS];
/* The thread whose allocation last had something killed, and its process. */
__u64 oom_thread, oom_process;

/* 0 if this kernel keeps the count in a way that we do not know. */
static __always_inline __u64 anonymous_pages(struct mm_struct *mm)
{
	struct mm_struct___per_cpu *per_cpu = (void *)mm;
	struct mm_struct___atomic *atomic = (void *)mm;
	__s64 pages = 0;

	if (bpf_core_field_exists(per_cpu->rss_stat[MM_ANONPAGES].count))
		pages = BPF_CORE_READ(per_cpu, rss_stat[MM_ANONPAGES].count);
	else if (bpf_core_field_exists(atomic->rss_stat.count[MM_ANONPAGES].counter))
		pages = BPF_CORE_READ(atomic, rss_stat.count[MM_ANONPAGES].counter);
	return pages > 0 ? pages : 0;
}

SEC("raw_tp/mark_victim")
int on_oom_kill(void *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	oom_thread = (__u64)task;
	oom_process = (__u64)BPF_CORE_READ(task, signal);
	return 0;
}

/* Every thread of a victim gets SIGKILL. The one that was allocating has the stack that matters. */
static __always_inline bool tells_of_death(struct task_struct *task, __u64 signal, void *action)
{
	__u64 handler = 1;

	if (signal == SIGKILL)
		return task->signal->oom_mm &&
		       (oom_process != address_of(task->signal) || oom_thread == address_of(task));
	if (signal >= 32 || !(CRASH_SIGNALS >> signal & 1) ||
	    (task->signal->flags & SIGNAL_UNKILLABLE))
		return false;
	/* It starts with its handler, and SIG_DFL is 0. */
	bpf_probe_read_kernel(&handler, sizeof(handler), action);
	return !handler;
}

static __always_inline bool may_walk_death(__u64 key, __u64 now_ns)
{
	/* Or clang takes the remainder ahead of the last XOR, whose bounds Linux 6.1 forgets. */
	barrier_var(key);

	__u64 *debt_ns = &death_debts_ns[key % NR_DEATH_RATES];

	if (*debt_ns > now_ns + (DEATH_BURST - 1) * DEATH_GAP_NS)
		return false;
	*debt_ns = (*debt_ns > now_ns ? *debt_ns : now_ns) + DEATH_GAP_NS;
	return true;
}

static __always_inline void sample_death(struct scratch *s, struct task_struct *task, __u32 signal,
					 bool is_first)
{
	const __u64 *comm = (const __u64 *)s->head.comm;
	__u64 key = mix(mix(mix(mix(SAMPLE_DEATH, signal), s->head.cgroup), comm[0]), comm[1]);

	counter_add(signal == SIGKILL ? BPF_OOM_KILLS : BPF_CRASHES, is_first);
	s->head.signal = signal;
	s->head.count = COUNT_ONE;
	s->head.bytes = 0;
	if (!is_first || may_walk_death(key, s->head.time_ns)) {
		s->head.bytes = anonymous_pages(task->mm);
		if (signal == SIGKILL && oom_thread != address_of(task))
			s->head.flags |= TRACE_BYSTANDER;
		add_user_stack(s, task, true);
	} else {
		/* A crash loop's further deaths add to one count. */
		s->head.flags = TRACE_REPEATED_DEATH;
		s->head.hash = key;
	}

	__u64 *writers = enter_window(s);

	if (!writers)
		return;
	submit_sample(s);
	leave_window(writers);
}

SEC("raw_tp/signal_deliver")
int on_signal(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!tells_of_death(task, args[0], (void *)args[2]))
		return 0;

	__u32 pid = pid_of(task);
	__u64 process = mix(task->group_leader->start_time, pid);

	barrier_var(process);
	if (!has_user_stack(task) || !in_scope(pid) || program_inode(task) == own_inode)
		return 0;

	bool is_first = __sync_lock_test_and_set(&recent_deaths[process % NR_RECENT_DEATHS],
						 process) != process;

	/* The signal is sent before the tracepoint, so another thread can beat the one that
	 * matters. */
	if (!is_first && (args[0] != SIGKILL || oom_thread != address_of(task)))
		return 0;

	struct scratch *s = scratch_claim();

	if (!s)
		return 0;
	begin_sample(s, task, pid, SAMPLE_DEATH, bpf_ktime_get_ns());
	if (!is_excluded(s))
		sample_death(s, task, args[0], is_first);
	scratch_release(s);
	return 0;
}
