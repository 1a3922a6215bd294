/*
 * Allocations, from uprobes: on an allocator's own functions, or on the sampling library. For the
 * first, the entry probe notes the arguments and the return probe knows the result.
 */
#pragma once

#include "bpf/abi/heap_odds.h"
#include "bpf/abi/library_event.h"
#include "bpf/programs/budget.bpf.h"
#include "bpf/programs/java_heap.bpf.h"
#include "bpf/programs/live.bpf.h"

/* How far down the stack one allocator function can be when another of them has called it. */
#define NESTED_STACK_BYTES 16384
#define NESTED_STACK_BYTES_UNCHECKED 512
/* A call for more than this has to fail. */
#define ADDRESS_BITS 46

const volatile __u64 heap_sample_bytes = 1;

/* A thread's outermost call to the allocator. */
struct open_call {
	__u64 sp, ra; /* at entry */
	__u64 function;
	__u64 size;
	__u64 out;	/* where posix_memalign stores its result */
	__u64 old_addr; /* what realloc was given, if that was a sampled block */
	struct live_block old;
	__u64 flags; /* of its site */
};

HASH_MAP(open_calls, __u32, struct open_call);

/* The block that a thread is reallocating through the library, in case that fails. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct open_call);
} moving_blocks SEC(".maps");

/* An allocation that has been chosen. Its odds are 0 until then. */
struct allocation {
	struct live_key key; /* the address is 0 if its free will not be seen */
	__u64 size, odds;
	__u64 sp, ra; /* the caller's, or 0 to start from the probed instruction */
	__u64 phase;
	__u64 java_class, java_objects; /* for the Java heap: how many of them make up its size */
};

__noinline int sample_allocation(const struct allocation *chosen)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!chosen || !in_scope(chosen->key.process.pid))
		return 0;

	struct scratch *s = scratch_claim();

	if (!s) {
		counter_add(BPF_ALLOC_SAMPLES, 1);
		return 0;
	}
	begin_sample(s, task, chosen->key.process.pid, SAMPLE_ALLOC, bpf_ktime_get_ns());
	if (is_excluded(s)) {
		scratch_release(s);
		return 0;
	}
	counter_add(BPF_ALLOC_SAMPLES, 1);
	s->head.count = heap_count(chosen->odds) * (chosen->java_objects ?: 1);
	s->head.bytes = heap_bytes(chosen->size, chosen->odds);
	s->head.phase = chosen->phase;
	regs_to_cursor((void *)bpf_task_pt_regs(task), &s->cursor);
	if (chosen->sp) {
		s->cursor.pc = chosen->ra - 1;
		s->cursor.regs[ARCH_REG_SP] = chosen->sp;
		s->cursor.known &= ~ARCH_LINK_BIT;
	}
	walk_user_stack(s);
	if (chosen->java_class)
		label_java_class(s, chosen->java_class);

	__u64 *writers = enter_window(s);

	if (writers) {
		if (submit_sample(s))
			live_put(&chosen->key,
				 &(struct live_block){ s->head.hash, s->head.count, s->head.bytes,
						       s->head.time_ns },
				 true);
		leave_window(writers);
	}
	scratch_release(s);
	return 0;
}

static __always_inline void maybe_choose(const struct open_call *call, struct allocation *chosen)
{
	__u64 odds = heap_odds(call->size, heap_sample_bytes);

	if (bpf_get_prandom_u32() >= odds)
		return;
	chosen->size = call->size;
	chosen->odds = odds;
	chosen->sp = call->sp + ARCH_CALL_PUSHES;
	chosen->ra = call->ra;
}

/* Whether @call comes from inside @outer, which an exception or a lost probe may have left open. */
static __always_inline bool is_nested(struct task_struct *task, const struct open_call *outer,
				      const struct open_call *call)
{
	__u64 depth = outer->sp - call->sp;

	if (depth > NESTED_STACK_BYTES || (!depth && outer->function == call->function) ||
	    ((outer->flags ^ call->flags) & SITE_ENTRIES_ONLY))
		return false;

	__u64 ra = open_return_address(outer->sp);

	/* With no return seen, the outer call may be long over, so ask for more likeness. */
	if (outer->flags & SITE_ENTRIES_ONLY)
		return ra == outer->ra && outer->size == call->size &&
		       depth <= NESTED_STACK_BYTES_UNCHECKED;
	if (ra == outer->ra)
		return outer->flags & SITE_RETURNS_BY_SITES;
	return ra && ra == task->mm->uprobes_state.xol_area->vaddr;
}

static __always_inline __u64 size_of_call(enum heap_call type, const struct pt_regs *regs)
{
	__u64 arg1 = REGS_ARG1(regs), arg2 = REGS_ARG2(regs), arg3 = REGS_ARG3(regs);

	if (type == HEAP_MALLOC || type == HEAP_SIZE_FIRST || type == HEAP_NEW)
		return arg1;
	if (type == HEAP_CALLOC)
		return arg1 * arg2;
	/* A product that overflows makes the call fail. It must not look like a size of zero. */
	if (type == HEAP_REALLOCARRAY)
		return arg2 * arg3 ? arg2 * arg3 : arg2 && arg3;
	return type == HEAP_POSIX_MEMALIGN ? arg3 : arg2;
}

static __always_inline void on_call(struct task_struct *task, const struct pt_regs *regs,
				    union heap_site site, struct allocation *chosen)
{
	struct live_key *key = &chosen->key;
	__u32 tid = task->pid;
	struct open_call call = { .sp = regs->sp,
				  .function = regs->ip,
				  .size = size_of_call(site.call, regs),
				  .flags = site.flags };
	const struct open_call *outer = bpf_map_lookup_elem(&open_calls, &tid);

	if (outer && is_nested(task, outer, &call))
		return;
	call.ra = open_return_address(call.sp);
	if (site.flags & SITE_ENTRIES_ONLY) {
		/* malloc is what the others call; it calls none of them, so it need not be open. */
		if (site.call != HEAP_MALLOC)
			bpf_map_update_elem(&open_calls, &tid, &call, BPF_ANY);
		else if (outer)
			bpf_map_delete_elem(&open_calls, &tid);
		key->addr = 0;
		if (call.size >> ADDRESS_BITS == 0)
			maybe_choose(&call, chosen);
		return;
	}
	if (site.call == HEAP_POSIX_MEMALIGN)
		call.out = key->addr;
	if ((site.call == HEAP_REALLOC || site.call == HEAP_REALLOCARRAY) &&
	    live_take(key, &call.old))
		call.old_addr = key->addr;
	if (bpf_map_update_elem(&open_calls, &tid, &call, BPF_ANY))
		counter_add(BPF_LOST_CALLS_FULL, 1);
}

static __always_inline void on_return(struct task_struct *task, const struct pt_regs *regs,
				      union heap_site site, struct allocation *chosen)
{
	struct live_key *key = &chosen->key;
	__u32 tid = task->pid;
	const struct open_call *open = bpf_map_lookup_elem(&open_calls, &tid);

	/* One allocator function calling another is counted once, when the outer one returns. */
	if (!open || (open->flags & SITE_ENTRIES_ONLY) ||
	    open->sp + (site.call == HEAP_RETURN_PROBE ? ARCH_CALL_PUSHES : 0) != regs->sp)
		return;

	struct open_call call = *open;

	bpf_map_delete_elem(&open_calls, &tid);
	key->addr = REGS_RESULT(regs);
	if (call.out)
		key->addr = (int)key->addr ? 0 : user_word(call.out);
	if (key->addr) {
		maybe_choose(&call, chosen);
	} else if (call.old_addr && call.size) {
		/* A realloc that fails leaves the old block; one to size zero has freed it. */
		key->addr = call.old_addr;
		live_put(key, &call.old, false);
	}
}

/* Another agent may have asked for more samples than we did. */
static __always_inline void choose_from_library(const struct pt_regs *regs,
						struct allocation *chosen)
{
	__u64 size = REGS_ARG2(regs), mean = (__u32)REGS_ARG3(regs);
	__u64 offered = heap_odds(size, mean), wanted = heap_odds(size, heap_sample_bytes);
	__u32 dice = REGS_ARG3(regs) >> 32 ?: bpf_get_prandom_u32() & ~LIBRARY_REMEMBERED;

	if (size >> ADDRESS_BITS || !heap_dice_keep(dice, offered, wanted))
		return;
	chosen->size = size;
	chosen->odds = wanted < offered ? wanted : offered;
	/* Once that agent has gone, only the frees of remembered blocks are reported. */
	if ((enum library_event)REGS_ARG4(regs) == LIBRARY_ALLOCATED_UNTRACKED ||
	    (mean < LIBRARY_DENSE_BELOW && heap_sample_bytes >= LIBRARY_DENSE_BELOW &&
	     !(dice & LIBRARY_REMEMBERED))) {
		chosen->key.addr = 0;
		counter_add(BPF_LOST_LIVE_FULL, 1);
	}
}

static __always_inline void on_library_event(struct task_struct *task, const struct pt_regs *regs,
					     struct allocation *chosen)
{
	const struct live_key *key = &chosen->key;
	enum library_event event = REGS_ARG4(regs);
	struct open_call moving = { .old_addr = key->addr };
	__u32 tid = task->pid;

	if (event == LIBRARY_ALLOCATED || event == LIBRARY_ALLOCATED_UNTRACKED) {
		/* A program's own malloc, which we probe, may pass its work on to the library. */
		const struct open_call *outer = bpf_map_lookup_elem(&open_calls, &tid);

		moving.sp = regs->sp;
		if (!outer || !is_nested(task, outer, &moving))
			choose_from_library(regs, chosen);
	} else if (event == LIBRARY_NOT_MOVED) {
		const struct open_call *was = bpf_map_lookup_elem(&moving_blocks, &tid);

		if (was && was->old_addr == key->addr) {
			live_put(key, &was->old, false);
			bpf_map_delete_elem(&moving_blocks, &tid);
		}
	} else if (live_take(key, &moving.old) && event == LIBRARY_MOVING) {
		bpf_map_update_elem(&moving_blocks, &tid, &moving, BPF_ANY);
	} else if (event == LIBRARY_MOVING) {
		bpf_map_delete_elem(&moving_blocks, &tid);
	}
}

__noinline int follow_java(__u64 cookie, struct allocation *chosen)
{
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
	union heap_site site = { cookie };
	__u64 bytes = REGS_ARG3(regs),
	      size = site.call == HEAP_JAVA_BUFFER ? REGS_ARG4(regs) : bytes;
	__u64 odds = java_odds(bytes, heap_sample_bytes, budget_of(site));

	if (!chosen || !size || size > bytes || bytes >> ADDRESS_BITS ||
	    bpf_get_prandom_u32() >= odds)
		return 0;
	chosen->key.addr = 0;
	chosen->size = bytes;
	chosen->odds = odds > ODDS_ONE ? ODDS_ONE : odds;
	chosen->java_class = REGS_ARG1(regs);
	chosen->java_objects = (bytes + size / 2) / size;
	return 0;
}

/* Apart from the walk: together they would overflow BPF's stack. */
__noinline int follow_call(__u64 cookie, struct allocation *chosen)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	union heap_site site = { cookie };
	struct live_block freed = {}; /* some verifiers refuse to pass it on unset */

	if (!chosen)
		return 0;
	if (site.call == HEAP_FREE_SECOND)
		chosen->key.addr = REGS_ARG2(regs);
	/* Forget a block before it is really freed, or another thread could be given it first. */
	if (heap_stage_of(site.call) == HEAP_RELEASES)
		live_take(&chosen->key, &freed);
	else if (heap_call_is_java(site.call))
		follow_java(cookie, chosen);
	else if (site.call == HEAP_LIBRARY)
		on_library_event(task, regs, chosen);
	else if (site.call == HEAP_RETURN_PROBE || site.call == HEAP_RETURN_SITE)
		on_return(task, regs, site, chosen);
	else if (site.call != HEAP_IGNORED)
		on_call(task, regs, site, chosen);
	return 0;
}

/* Far more than any walk takes. Past it, the thread was preempted or its virtual CPU stalled. */
#define LONGEST_SAMPLE_NS 2000000

SEC("uprobe")
int on_heap_probe(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	union heap_site site = { bpf_get_attach_cookie(regs) };
	struct allocation chosen = { .key = { process_key_of(task, pid_of(task)),
					      REGS_ARG1(regs) } };
	const struct heap_budget *budget = budget_of(site);
	__u64 cost_ns = site.cost_ns;

	chosen.phase = budget ? budget->phase : 0;
	if (!budget || !budget->spent)
		follow_call(site.cookie, &chosen);
	if (chosen.odds) {
		__u64 start_ns = bpf_ktime_get_ns();

		sample_allocation(&chosen);

		__u64 took_ns = bpf_ktime_get_ns() - start_ns;

		cost_ns += took_ns < LONGEST_SAMPLE_NS ? took_ns : LONGEST_SAMPLE_NS;
	}
	budget_charge(site.cookie, cost_ns, chosen.key.process.pid);
	return 0;
}

SEC("raw_tp/sched_process_exit")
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
