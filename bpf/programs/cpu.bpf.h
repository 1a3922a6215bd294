/* Samples from each CPU's perf events: its clock, and its page faults. */
#pragma once

#include "bpf/programs/count.bpf.h"
#include "bpf/programs/heap_growth.bpf.h"

static __always_inline bool has_user_stack(struct task_struct *task)
{
	__u32 workers = PF_KTHREAD | PF_IO_WORKER;

	if (bpf_core_type_exists(struct vhost_task))
		workers |= PF_USER_WORKER;
	/* An exiting thread has given up its memory. */
	if ((task->flags & workers) || !task->mm)
		return false;
	if (!BPF_CORE_READ_BITFIELD(task, in_execve))
		return true;
	/* Once execve has swapped the memory, the saved registers are another program's. */
	return (task->flags & PF_FORKNOEXEC) && task->mm->start_code;
}

static long hash_kernel_frame(__u32 nth, struct scratch **s)
{
	(*s)->head.hash = mix((*s)->head.hash, (*s)->frames[nth % MAX_USER_FRAMES]);
	return 0;
}

__noinline int hash_kernel_frames(struct scratch *s)
{
	return s ? (int)bpf_loop(s->head.nr_kernel, hash_kernel_frame, &s, 0) : 0;
}

static __always_inline void add_user_stack(struct scratch *s, struct task_struct *task, bool walks)
{
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);

	regs_to_cursor(regs, &s->cursor);
	if (regs_are_32_bit(regs) && ARCH_ELF_MACHINE_32) {
		s->cursor.trampoline = 0;
		s->head.flags |= TRACE_32_BIT;
		s->head.end = STACK_COPIED;
	} else if (regs_are_32_bit(regs)) {
		push_frame(s, s->cursor.pc);
		s->head.end = STACK_STUCK;
	} else if (regs_are_newborn(regs, task)) {
		push_frame(s, s->cursor.pc);
	} else if (!walks) {
		leave_user_stack(s);
	} else {
		if (has_label_sources)
			read_labels(s);
		walk_user_stack(s);
	}
}

/* The kernel runs one perf event's program at a time on a CPU, so they share its scratch space. */
static __always_inline int take_sample(struct bpf_perf_event_data *ctx, enum sample_kind kind,
				       bool walks)
{
	__u64 start_ns = bpf_ktime_get_ns();
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = pid_of(task), cpu = bpf_get_smp_processor_id();
	struct scratch *s = array_at(&scratch_space, cpu);
	struct cpu_state *state = array_at(&cpu_states, cpu);

	if (!s || !state || !in_scope(pid))
		return 0;
	if (pid == command_pid && (task->group_leader->flags & PF_FORKNOEXEC))
		return 0;
	begin_sample(s, task, pid, kind, start_ns);
	if (is_excluded(s))
		return 0;
	state->counters[kind == SAMPLE_CPU ? BPF_CPU_SAMPLES : BPF_FAULT_SAMPLES]++;
	s->head.scratch = cpu;
	s->head.count = COUNT_ONE;
	s->head.bytes = 0;
	if (task->flags & PF_KTHREAD)
		s->head.flags = TRACE_KERNEL_THREAD;
	if (regs_in_kernel(&ctx->regs)) {
		long size = bpf_get_stack(ctx, s->frames, MAX_KERNEL_FRAMES * 8, 0);

		s->head.nr_kernel = size > 0 ? (__u64)size / 8 : 0;
		hash_kernel_frames(s);
	}
	if (has_user_stack(task))
		add_user_stack(s, task, walks);

	__u64 *writers = enter_window(s);

	if (!writers)
		return 0;
	submit_sample(s);
	leave_window(writers);
	if (kind != SAMPLE_CPU)
		return 0;

	__u64 spent_ns = bpf_ktime_get_ns() - start_ns;

	if (s->head.end == STACK_COPIED) {
		state->counters[BPF_COPIED_NS] += spent_ns;
	} else {
		state->counters[BPF_WALKED_SAMPLES]++;
		state->counters[BPF_WALKED_FRAMES] += s->head.nr_user;
		state->counters[BPF_WALKED_NS] += spent_ns;
	}
	return 0; /* so that perf writes no sample of its own */
}

SEC("perf_event")
int on_cpu_clock(struct bpf_perf_event_data *ctx)
{
	return take_sample(ctx, SAMPLE_CPU, true);
}

/* The walkers are slow to verify, and of no use until user space has filled their tables. */
SEC("perf_event")
int on_cpu_clock_at_first(struct bpf_perf_event_data *ctx)
{
	return take_sample(ctx, SAMPLE_CPU, false);
}

SEC("perf_event")
int on_page_fault(struct bpf_perf_event_data *ctx)
{
	return is_fault_unwanted() ? 0 : take_sample(ctx, SAMPLE_FAULT, true);
}
