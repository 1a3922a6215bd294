/* Threads that are still waiting when a window ends. User space copies their stacks. */
#pragma once

#include "bpf/programs/offcpu.bpf.h"

struct task_iteration {
	struct {
		struct seq_file *seq;
	} * meta;
	struct task_struct *task;
};

/* Leaves the registers in the cursor, and says in the head whether there is a stack to copy. */
static __always_inline void describe_user_stack(struct scratch *s, struct task_struct *task)
{
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);

	if (!has_user_stack(task))
		return;
	s->head.end = STACK_UNREAD;
	/* Leaving a uprobe's trampoline would take a read of the thread's memory. */
	if ((regs_are_32_bit(regs) && !ARCH_ELF_MACHINE_32) ||
	    (task->utask && regs->ip - task->mm->uprobes_state.xol_area->vaddr < XOL_SLOT_SIZE))
		return;
	if (regs_are_32_bit(regs))
		s->head.flags |= TRACE_32_BIT;
	regs_to_cursor(regs, &s->cursor);
	undo_uprobes(task, &s->cursor);
	plan_copy(s, task);
	s->head.end = STACK_COPIED;
}

static __always_inline bool write_sleeper(struct seq_file *seq, const struct sleeper_note *note,
					  struct scratch *s)
{
	__u64 size = sizeof(s->head) + 8 * (__u64)s->head.nr_kernel;

	barrier_var(size);
	return size <= sizeof(s->head) + sizeof(s->frames) &&
	       !bpf_seq_write(seq, note, sizeof(*note)) &&
	       !bpf_seq_write(seq, &s->cursor, sizeof(s->cursor)) &&
	       !bpf_seq_write(seq, &s->head, size);
}

static __always_inline void divide_so_far(struct wait_parts *parts, const struct wait *wait,
					  struct task_struct *task)
{
	__u64 *ns = parts->ns;

	/* The kernel adds up a throttle only when it lifts. */
	ns[PART_THROTTLED] = can_throttle() && task->se.cfs_rq->throttle_count ?
				     ns[PART_QUEUED] :
				     throttled_part(wait, ns[PART_QUEUED]);
	ns[PART_QUEUED] -= ns[PART_THROTTLED];
}

SEC("iter/task")
int list_sleepers(struct task_iteration *ctx)
{
	struct task_struct *task = ctx->task;
	struct scratch *s = wait_scratch(nr_cpus);

	/* on_cpu is an int in some kernels and a byte in others, and this reads either. */
	if (!task || !s || BPF_CORE_READ_BITFIELD(task, on_cpu) || task->exit_state)
		return 0;

	__u32 slot = wait_slot(address_of(task));
	struct wait *wait = array_at(&waits, slot);
	__u64 now_ns = scheduler_ns(bpf_get_current_task_btf());

	/* It left its CPU before we began to look. */
	if (!wait) {
		begin_wait(task, task->__state, now_ns, 0, 0);
		return 0;
	}

	__u64 since_ns = READ_ONCE(wait->since_ns);

	if (!since_ns || wait->born_ns != task->start_time ||
	    (__s64)(now_ns - since_ns) < (__s64)SLEEPER_MIN_NS)
		return 0;

	struct sleeper_note note = { parts_of(wait, since_ns, now_ns), wait->began_ns,
				     .slot = slot };

	if (!(note.parts.ns[PART_BLOCKED] | note.parts.ns[PART_QUEUED]))
		return 0;

	bool wanted = begin_wait_sample(s, task);

	if (wanted) {
		divide_so_far(&note.parts, wait, task);
		describe_user_stack(s, task);
		note.stack_end = s->copy_end;
		note.thread_pointer = thread_pointer(task);
	}
	/* If it has run in the meantime, the switch has reported this wait. */
	if (__sync_val_compare_and_swap(&wait->since_ns, since_ns, now_ns) != since_ns || !wanted)
		return 0;
	/* When its buffer is full, the kernel drops this output and calls us again for the task. */
	if (!write_sleeper(ctx->meta->seq, &note, s))
		__sync_val_compare_and_swap(&wait->since_ns, now_ns, since_ns);
	return 0;
}
