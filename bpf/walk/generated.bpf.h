/* Where the native walk meets the walkers of generated code. */
#pragma once

#include "bpf/common/slots.bpf.h"
#include "bpf/walk/code_walkers.bpf.h"

const volatile __u32 nr_code_sets = 1;

ARRAY_MAP(code_tables, struct code_table, BPF_F_MMAPABLE);

static __always_inline void forget_generated(struct scratch *s)
{
	s->code.walker = s->code.stack.nr_frames = 0;
	s->code.is_next = s->code.is_new = false;
}

/* Copies the process's config. False if the kernel lacks it. */
__noinline int find_code_walker(struct scratch *s)
{
	struct slot_read read;
	const struct code_table *table =
		s ? find_slot(&code_tables, nr_code_sets, &s->head.process, &read) : NULL;

	if (!s || !table)
		return false;
	s->code.walker = table->walker;
	for (int i = 0; i < CODE_CONFIG_WORDS; i++)
		s->code.config[i] = READ_ONCE(table->config[i]);
	__builtin_memset(s->code.state, 0, 4 * sizeof(__u64));
	s->code.caller_sp = 0;
	s->code.stack.thread = thread_pointer(bpf_get_current_task_btf());
	s->head.flags |= TRACE_GENERATED;
	return slot_is_intact(&table->seq, read.seq);
}

/* True when the walk is over. With no config, its end stays STACK_COPIED. */
static __always_inline bool step_generated(struct scratch *s)
{
	return (!s->code.walker && !find_code_walker(s)) || run_code_walker(s);
}

/* Ahead of the trace. False if the ring is full. */
__noinline int send_code_stack(struct scratch *s)
{
	if (!s || !(s->head.flags & TRACE_GENERATED))
		return true;

	struct code_stack *stack = &s->code.stack;
	__u64 size = code_stack_size(stack);

	stack->type = RECORD_CODE_STACK;
	stack->scratch = s->head.scratch;
	barrier_var(size);
	return size <= sizeof(*stack) &&
	       !bpf_ringbuf_output(&records, stack, size, BPF_RB_NO_WAKEUP);
}

static __always_inline bool has_new_code(const struct scratch *s)
{
	return (s->head.flags & TRACE_GENERATED) && s->code.is_new;
}
