/*
 * Allocations, from uprobes on an allocator's functions. The entry probe notes the arguments; the
 * return probe knows the result, and takes the stack if the allocation is sampled.
 */
#pragma once

#include "bpf/count.bpf.h"
#include "bpf/heap_odds.h"

const volatile __u64 heap_sample_bytes = 1;

/* A thread's outermost call to the allocator. */
struct open_call {
	__u64 sp; /* at entry, so the address of the return address */
	__u64 size;
	__u64 out;	/* where posix_memalign stores its result */
	__u64 old_addr; /* what realloc was given, if that was a sampled block */
	struct live_block old;
};

HASH_MAP(open_calls, __u32, struct open_call);
HASH_MAP(live_blocks, struct live_key, struct live_block);

/* Whether the thread is still inside @call, which longjmp or an exception may have left. */
static __always_inline bool still_inside(struct task_struct *task, const struct open_call *call,
					 __u64 sp)
{
	__u64 ra = 0;

	bpf_probe_read_user(&ra, sizeof(ra), (void *)call->sp);
	return sp <= call->sp && ra && ra == task->mm->uprobes_state.xol_area->vaddr;
}

SEC("uprobe")
int on_heap_call(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	enum heap_call type = bpf_get_attach_cookie(regs);
	__u64 arg1 = REGS_ARG1(regs), arg2 = REGS_ARG2(regs), arg3 = REGS_ARG3(regs);
	struct live_key key = { process_key_of(task, pid_of(task)), arg1 };
	__u32 tid = task->pid;

	/* Forget a block before it is really freed, or another thread could be given it first. */
	if (type == HEAP_FREE) {
		if (arg1 && bpf_map_lookup_elem(&live_blocks, &key))
			bpf_map_delete_elem(&live_blocks, &key);
		return 0;
	}

	const struct open_call *outer = bpf_map_lookup_elem(&open_calls, &tid);

	if (outer && still_inside(task, outer, regs->sp))
		return 0;

	struct open_call call = { .sp = regs->sp, .size = arg2 };

	/* A product that overflows makes the call fail. It must not look like a size of zero. */
	if (type == HEAP_MALLOC)
		call.size = arg1;
	else if (type == HEAP_CALLOC)
		call.size = arg1 * arg2;
	else if (type == HEAP_REALLOCARRAY)
		call.size = arg2 * arg3 ? arg2 * arg3 : arg2 && arg3;
	else if (type == HEAP_POSIX_MEMALIGN)
		call.size = arg3, call.out = arg1;

	const struct live_block *old = type == HEAP_REALLOC || type == HEAP_REALLOCARRAY ?
					       bpf_map_lookup_elem(&live_blocks, &key) :
					       NULL;

	if (old) {
		call.old_addr = arg1;
		call.old = *old;
		bpf_map_delete_elem(&live_blocks, &key);
	}
	if (bpf_map_update_elem(&open_calls, &tid, &call, BPF_ANY))
		counter_add(BPF_LOST_CALLS_FULL, 1);
	return 0;
}

static __always_inline void keep_block(const struct live_key *key, const struct live_block *block)
{
	if (bpf_map_update_elem(&live_blocks, key, block, BPF_ANY))
		counter_add(BPF_LOST_LIVE_FULL, 1);
}

static __always_inline void sample_allocation(struct task_struct *task, struct pt_regs *regs,
					      const struct open_call *call,
					      const struct live_key *key, __u64 odds)
{
	counter_add(BPF_ALLOC_SAMPLES, 1);

	struct scratch *s = scratch_claim();

	if (!s)
		return;
	begin_sample(s, task, key->process.pid, SAMPLE_ALLOC, bpf_ktime_get_ns());
	s->head.count = heap_count(odds);
	s->head.bytes = heap_bytes(call->size, odds);
	/* The stack starts at the call site, whose address the kernel has put back in ip. */
	regs_to_cursor(regs, &s->cursor);
	s->cursor.pc = regs->ip - 1;
	walk_user_stack(s);

	__u64 *writers = enter_window(s);

	if (writers) {
		if (submit_sample(s))
			keep_block(key, &(struct live_block){ .hash = s->head.hash,
							      .count = s->head.count,
							      .bytes = s->head.bytes,
							      .time_ns = s->head.time_ns });
		leave_window(writers);
	}
	scratch_release(s);
}

SEC("uretprobe")
int on_heap_return(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 tid = task->pid;
	const struct open_call *open = bpf_map_lookup_elem(&open_calls, &tid);

	/* One allocator function calling another is counted once, when the outer one returns. */
	if (!open || open->sp + 8 != regs->sp)
		return 0;

	struct open_call call = *open;
	struct live_key key = { process_key_of(task, pid_of(task)), REGS_RESULT(regs) };

	bpf_map_delete_elem(&open_calls, &tid);
	if (call.out) {
		if ((int)key.addr)
			return 0;
		bpf_probe_read_user(&key.addr, sizeof(key.addr), (void *)call.out);
	}
	if (!key.addr) {
		/* A realloc that fails leaves the old block; one to size zero has freed it. */
		key.addr = call.old_addr;
		if (call.old_addr && call.size)
			keep_block(&key, &call.old);
		return 0;
	}

	__u64 odds = heap_odds(call.size, heap_sample_bytes);

	if (bpf_get_prandom_u32() < odds && in_scope(key.process.pid))
		sample_allocation(task, regs, &call, &key, odds);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_thread_exit(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 tid = task->pid;

	/* A thread can be killed inside the allocator. */
	if (bpf_map_lookup_elem(&open_calls, &tid))
		bpf_map_delete_elem(&open_calls, &tid);
	if (task->pid == task->tgid && task->signal->live.counter &&
	    !(task->signal->flags & SIGNAL_GROUP_EXIT) && in_scope(pid_of(task)))
		send_notice(NOTICE_LEADER_LEFT, pid_of(task));
	return 0;
}
