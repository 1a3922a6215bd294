/* Where the native walk meets the interpreters' walkers. */
#pragma once

#include "bpf/common/slots.bpf.h"
#include "bpf/walk/walkers.bpf.h"

const volatile __u32 nr_runtime_sets = 1;

bool has_runtimes;

ARRAY_MAP(runtime_tables, struct runtime_table, BPF_F_MMAPABLE);

/*
 * A fork keeps all of these, and an exec chooses new ones. Where addresses are not randomized,
 * strangers can be taken for relatives, so a walker must check what it finds.
 */
static __always_inline __u32 family_of(struct task_struct *task)
{
	struct mm_struct *mm = task->mm;

	return mix(mix(mm->start_stack, mm->start_code), mm->exe_file->f_inode->i_ino) >> 32 | 1;
}

/* Copies the process's config, and returns its walker. */
__noinline int find_walker(struct scratch *s)
{
	if (!s)
		return WALKER_NONE;

	struct slot_read read;
	const struct runtime_table *table =
		find_slot(&runtime_tables, nr_runtime_sets, &s->head.process, &read);

	if (!table && (bpf_get_current_task_btf()->group_leader->flags & PF_FORKNOEXEC)) {
		struct process_key key = family_key(&s->head);

		table = find_slot(&runtime_tables, nr_runtime_sets, &key, &read);
	}
	if (!table)
		return WALKER_NONE;

	__u32 walker = table->walker;

	for (int i = 0; i < RUNTIME_CONFIG_WORDS; i++)
		s->runtime.config[i] = READ_ONCE(table->config[i]);
	return slot_is_intact(&table->seq, read.seq) ? walker : WALKER_NONE;
}

/* Ahead of the native walk, which then places the anchors. @s is the caller's own variable. */
static __always_inline void walk_runtime(struct scratch **s)
{
	struct runtime_stack *stack = &(*s)->runtime.stack;

	runtime_discard(*s);
	(*s)->head.family = family_of(bpf_get_current_task_btf());
	if (!has_runtimes)
		return;
	stack->walker = find_walker(*s);
	stack->sp = (*s)->cursor.regs[ARCH_REG_SP];
	run_walker(s);
	if (stack->nr_entries) {
		(*s)->head.flags |= TRACE_INTERPRETED;
		(*s)->head.hash = mix((*s)->head.hash, stack->flags);
	}
}

/* Until there is none, call place_anchor() after every step. */
static __always_inline bool has_anchor_ahead(const struct scratch *s)
{
	return s->runtime.stack.next_anchor != NO_ANCHOR;
}

__noinline int place_anchor(struct scratch *s)
{
	if (!s)
		return 0;
	runtime_place(&s->runtime.stack, &s->cursor, s->head.nr_user - 1);
	s->head.hash = mix(s->head.hash, s->runtime.stack.next_anchor);
	return 0;
}

/* Ahead of the trace. False if the ring is full. */
__noinline int send_runtime_stack(struct scratch *s)
{
	if (!s || !(s->head.flags & TRACE_INTERPRETED))
		return true;

	struct runtime_stack *stack = &s->runtime.stack;
	__u64 size = runtime_stack_size(stack);

	stack->type = RECORD_RUNTIME_STACK;
	stack->scratch = s->head.scratch;
	barrier_var(size);
	return size <= sizeof(*stack) &&
	       !bpf_ringbuf_output(&records, stack, size, BPF_RB_NO_WAKEUP);
}
