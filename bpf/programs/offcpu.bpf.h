/*
 * Samples of time off the CPU. A wait is chosen by its length, which is known when the thread gets
 * a CPU again. The scheduler's tracepoint still runs in the memory of the thread that leaves, so it
 * rings a bell: an interrupt to its own CPU. That is taken as soon as the switch is over, in the
 * thread that waited and before it returns to its own code, and the user stack is walked there.
 */
#pragma once

#include "bpf/programs/holders.bpf.h"

/* A wait at least as long as its CPU's threshold is always chosen. */
#define MIN_THRESHOLD_NS (1ULL << 17)
#define MAX_THRESHOLD_NS 1000000000ULL
/* A wait that is younger than this at a window's end is left for the next. */
#define SLEEPER_MIN_NS 10000000ULL
#define CLOCK_CHECK_NS 10000000ULL
/* No shorter wait for a CPU is worth asking whether it was throttled. */
#define LEAST_THROTTLE_NS 100000ULL

struct wait_cpu {
	__u64 chosen; /* the thread that the bell was rung for, or 0 */
	__u64 random;
	__u64 threshold_ns; /* above MIN_THRESHOLD_NS */
	__u64 period_start_ns, period_samples;
	__u64 ip, sp; /* the chosen thread's, in user mode */
	struct wait_parts parts;
	__u64 counts[NR_WAIT_PARTS];
	__u32 wakers[NR_WAIT_PARTS + 1];
	__u64 clock_checked_ns;
	struct turns turns;
	__u64 padding[6];
};

/* The time in which each CPU may take SAMPLES_PER_PERIOD. */
const volatile __u64 pacing_period_ns = 1;
/* One for each CPU starts here, and the iterator's and the wakers' follow. */
const volatile __u32 first_wait_scratch;

ARRAY_MAP(wait_cpus, struct wait_cpu, 0);

/* Writing to a CPU's event raises an irq_work there. Nobody reads what is written. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} bells SEC(".maps");

/* Fills in the head and the kernel's frames for a thread that is off the CPU, if it is wanted. */
static __always_inline bool begin_wait_sample(struct scratch *s, struct task_struct *task)
{
	__u32 pid = pid_of(task);

	if (!task_in_scope(address_of(task), pid) ||
	    (!scope_by_pid && program_inode(task) == own_inode))
		return false;
	if (pid == command_pid && (task->group_leader->flags & PF_FORKNOEXEC))
		return false;
	begin_sample(s, task, pid, SAMPLE_OFFCPU, bpf_ktime_get_ns());
	if (is_excluded(s))
		return false;
	if (task->flags & PF_KTHREAD)
		s->head.flags |= TRACE_KERNEL_THREAD;

	long size = bpf_get_task_stack(task, s->frames, MAX_KERNEL_FRAMES * 8, 0);

	s->head.nr_kernel = size > 0 ? (__u64)size / 8 : 0;
	hash_kernel_frames(s);
	s->head.epoch = READ_ONCE(epoch);
	announce_cgroup(s, address_of(task));
	return true;
}

static __always_inline __u64 threshold_of(const struct wait_cpu *cpu)
{
	return MIN_THRESHOLD_NS + cpu->threshold_ns;
}

/* The threshold follows from earlier waits alone, so it biases no total. */
static __always_inline void pace(struct wait_cpu *cpu, __u64 now_ns)
{
	__u64 periods = (now_ns - cpu->period_start_ns) / pacing_period_ns;

	if (++cpu->period_samples >= SAMPLES_PER_PERIOD && !periods) {
		__u64 doubled = 2 * threshold_of(cpu);

		cpu->threshold_ns = (doubled < MAX_THRESHOLD_NS ? doubled : MAX_THRESHOLD_NS) -
				    MIN_THRESHOLD_NS;
	} else if (!periods) {
		return;
	} else if (cpu->period_samples < periods * SAMPLES_PER_PERIOD / 2) {
		cpu->threshold_ns >>= periods < 32 ? periods : 32;
	}
	cpu->period_start_ns = now_ns;
	cpu->period_samples = 0;
}

/* A wait is chosen if it is longer than this: by a chance in proportion, below the threshold. */
static __always_inline __u64 draw_due_ns(struct wait_cpu *cpu)
{
	cpu->random = cpu->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (cpu->random >> 32) * threshold_of(cpu) >> 32;
}

/* Scales the chosen parts up to stand for those that were passed over. */
static __always_inline void weigh(struct wait_cpu *cpu, const struct wait *wait, __u64 throttled_ns)
{
	__u64 *ns = cpu->parts.ns;

	for (int part = PART_BLOCKED; part <= PART_QUEUED; part++) {
		__u64 threshold_ns = part == PART_BLOCKED ? wait->threshold_ns : threshold_of(cpu);

		cpu->counts[part] = COUNT_ONE;
		if (ns[part] && ns[part] < threshold_ns) {
			cpu->counts[part] = COUNT_ONE * threshold_ns / ns[part];
			if (part == PART_QUEUED)
				throttled_ns = throttled_ns * threshold_ns / ns[part];
			ns[part] = threshold_ns;
		}
	}
	cpu->counts[PART_THROTTLED] = cpu->counts[PART_QUEUED];
	ns[PART_THROTTLED] = throttled_ns;
	ns[PART_QUEUED] -= throttled_ns;
}

/* One sample for each part, all with the same stack. */
__noinline int submit_wait(struct scratch *s, struct wait_cpu *cpu)
{
	if (!s || !cpu)
		return 0;
	cpu->chosen = 0;

	__u64 *writers = enter_window(s), hash = s->head.hash;
	__u32 flags = s->head.flags;
	__u16 nr_user = s->head.nr_user;
	__u8 end = s->head.end;

	if (!writers)
		return 0;
#pragma unroll
	for (int part = 0; part < NR_WAIT_PARTS; part++) {
		__u32 reason = wait_part_reason(&cpu->parts, part);

		if (!cpu->parts.ns[part])
			continue;
		s->head.waker = cpu->wakers[part];
		s->head.hash = mix(hash, (__u64)s->head.waker << 32 | reason);
		s->head.flags = flags | wait_flags(reason);
		s->head.nr_user = nr_user;
		s->head.end = end;
		s->head.count = cpu->counts[part];
		s->head.bytes = cpu->parts.ns[part];
		counter_add(BPF_OFFCPU_SAMPLES, 1);
		submit_sample(s);
	}
	leave_window(writers);
	return 0;
}

static __always_inline struct scratch *wait_scratch(__u32 nth)
{
	struct scratch *s = array_at(&scratch_space, first_wait_scratch + nth);

	if (s)
		s->head.scratch = first_wait_scratch + nth;
	return s;
}

static __always_inline void take_wait(void *ctx, struct wait_cpu *cpu, struct task_struct *task,
				      const struct wait *wait, __u64 now_ns,
				      __u64 moved_throttled_ns)
{
	struct scratch *s = wait_scratch(bpf_get_smp_processor_id());
	__u64 queued_ns = cpu->parts.ns[PART_QUEUED];

	if (!s || !task_in_scope(address_of(task), pid_of(task)))
		return;
	cpu->wakers[PART_BLOCKED] = wait->waker;
	cpu->wakers[PART_QUEUED] =
		queued_ns ? sample_holder(s, &cpu->turns, queued_ns) : WAKER_UNKNOWN;
	if (!begin_wait_sample(s, task))
		return;
	weigh(cpu, wait, !queued_ns ? 0 : moved_throttled_ns ?: throttled_part(wait, queued_ns));
	pace(cpu, now_ns);
	if (has_user_stack(task)) {
		const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);

		s->head.end = STACK_UNREAD;
		cpu->ip = regs->ip;
		cpu->sp = regs->sp;
		cpu->chosen = address_of(task);
		if (!bpf_perf_event_output(ctx, &bells, BPF_F_CURRENT_CPU, &s->head.type, 1))
			return;
	}
	submit_wait(s, cpu);
}

/* Returns the start of what has yet to be reported, or 0. */
static __always_inline __u64 end_wait(struct wait *wait, __u64 now_ns)
{
	__u64 since_ns = READ_ONCE(wait->since_ns);

	wait->began_ns = 0;
	/* The iterator may be taking a wait of this age at this very moment. */
	if (since_ns && now_ns - since_ns >= SLEEPER_MIN_NS / 2)
		return __sync_lock_test_and_set(&wait->since_ns, 0);
	wait->since_ns = 0;
	return since_ns;
}

/* 0 unless @task is on another queue than when it woke. See note_throttle(). */
static __always_inline __u64 throttled_after_move(const struct wait *wait, struct task_struct *task,
						  __u64 queued_ns, __u64 now_ns)
{
	if (!can_throttle() || queued_ns < LEAST_THROTTLE_NS)
		return 0;

	struct cfs_rq *queue = task->se.cfs_rq;
	__u64 total_ns = THROTTLED_NS(READ_FIELD, queue);
	__u64 ns = total_ns ?
			   note_throttle(address_of(queue), total_ns, now_ns - queued_ns, now_ns) :
			   0;

	return address_of(queue) != wait->queue && ns <= queued_ns ? ns : 0;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1], *next = (void *)args[2];
	__u32 nth_cpu = bpf_get_smp_processor_id(), state = prev->__state;
	struct wait_cpu *cpu = array_at(&wait_cpus, nth_cpu);
	__u64 now_ns = scheduler_ns(next);

	if (!cpu)
		return 0;
	if (cpu->chosen) /* its bell was never answered */
		submit_wait(wait_scratch(nth_cpu), cpu);
	if (now_ns - cpu->clock_checked_ns >= CLOCK_CHECK_NS) {
		compare_clocks(now_ns, now_ns - cpu->clock_checked_ns);
		cpu->clock_checked_ns = now_ns;
	}
	end_turn(&cpu->turns, prev, now_ns);
	/* A preempted thread stays runnable, whatever state it had asked for. */
	if (state & TASK_DEAD)
		release_wait_slot(address_of(prev));
	else if (prev->pid)
		begin_wait(prev, (bool)args[0] ? 0 : state, now_ns, threshold_of(cpu),
			   draw_due_ns(cpu));

	struct wait *wait = next->pid ? array_at(&waits, wait_slot(address_of(next))) : NULL;
	__u64 since_ns = wait ? end_wait(wait, now_ns) : 0;

	if (!wait || !since_ns || since_ns > now_ns)
		return 0;
	/* Its wake-up came while it was still leaving its CPU. */
	if (!wait->woken_ns && now_ns - since_ns < SLEEPER_MIN_NS)
		wait_for_cpu(wait, next, since_ns);
	cpu->parts = parts_of(wait, since_ns, now_ns);

	__u64 throttled_ns = throttled_after_move(wait, next, cpu->parts.ns[PART_QUEUED], now_ns);

	if (cpu->parts.ns[PART_BLOCKED] <= wait->due_ns)
		cpu->parts.ns[PART_BLOCKED] = 0;
	if (cpu->parts.ns[PART_QUEUED] <= draw_due_ns(cpu))
		cpu->parts.ns[PART_QUEUED] = 0;
	if ((cpu->parts.ns[PART_BLOCKED] | cpu->parts.ns[PART_QUEUED]) &&
	    wait->born_ns == next->start_time)
		take_wait(args, cpu, next, wait, now_ns, throttled_ns);
	return 0;
}

SEC("raw_tp/" ARCH_IRQ_WORK_TRACEPOINT)
int on_bell(void *ctx)
{
	__u32 nth_cpu = bpf_get_smp_processor_id();
	struct wait_cpu *cpu = array_at(&wait_cpus, nth_cpu);

	if (!cpu || cpu->chosen != bpf_get_current_task())
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	struct scratch *s = wait_scratch(nth_cpu);

	if (!s)
		return 0;
	/* Otherwise the interrupt came late, and the thread has moved on. */
	if (regs->ip == cpu->ip && regs->sp == cpu->sp && has_user_stack(task)) {
		s->head.end = STACK_WHOLE;
		add_user_stack(s, task, true);
	}
	submit_wait(s, cpu);
	return 0;
}
