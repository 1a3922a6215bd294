/*
 * Allocations, from uprobes: on an allocator's own functions, or on the sampling library. For the
 * first, the entry probe notes the arguments and the return probe knows the result.
 */
#pragma once

#include "bpf/budget.bpf.h"
#include "bpf/heap_odds.h"
#include "bpf/library_event.h"
#include "bpf/live.bpf.h"

/* How far down the stack one allocator function can be when another of them has called it. */
#define NESTED_STACK_BYTES 16384
#define NESTED_STACK_BYTES_UNCHECKED 512
/* A call for more than this has to fail. */
#define ADDRESS_BITS 46

const volatile __u64 heap_sample_bytes = 1;
/* Each entry probe says whether it wants a return probe, which spares most calls a trap. */
const volatile bool use_sessions;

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
	s->head.count = heap_count(chosen->odds);
	s->head.bytes = heap_bytes(chosen->size, chosen->odds);
	s->head.phase = chosen->phase;
	regs_to_cursor((void *)bpf_task_pt_regs(task), &s->cursor);
	if (chosen->sp) {
		s->cursor.pc = chosen->ra - 1;
		s->cursor.regs[ARCH_REG_SP] = chosen->sp;
		s->cursor.known &= ~ARCH_LINK_BIT;
	}
	walk_user_stack(s);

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

static __always_inline __u64 odds_of(const struct open_call *call, const struct heap_budget *budget)
{
	return heap_odds(call->size, budget && (call->flags & SITE_ENTRIES_ONLY) ?
					     budget->mean_bytes :
					     heap_sample_bytes);
}

static __always_inline bool roll_dice(const struct open_call *call, struct heap_budget *budget)
{
	if (budget) {
		__sync_fetch_and_add(&budget->calls, 1);
		__sync_fetch_and_add(&budget->bytes, call->size);
	}
	return bpf_get_prandom_u32() < odds_of(call, budget);
}

static __always_inline void maybe_choose(const struct open_call *call, struct heap_budget *budget,
					 struct allocation *chosen)
{
	if (!(call->flags & SITE_CHOSEN) && !roll_dice(call, budget))
		return;
	chosen->size = call->size;
	chosen->odds = odds_of(call, budget);
	chosen->sp = call->sp + ARCH_CALL_PUSHES;
	chosen->ra = call->ra;
	chosen->phase = budget && (call->flags & SITE_ENTRIES_ONLY) ? budget->phase : 0;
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

/* True if the return must be seen. */
static __always_inline bool on_call(struct task_struct *task, const struct pt_regs *regs,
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
		return false;
	/* malloc is what the others call; it calls none of them, so it need not be open to them. */
	if (site.call == HEAP_MALLOC && (use_sessions || (site.flags & SITE_ENTRIES_ONLY))) {
		if (outer)
			bpf_map_delete_elem(&open_calls, &tid);
		if (call.size >> ADDRESS_BITS || !roll_dice(&call, budget_of(site)))
			return false;
		call.flags |= SITE_CHOSEN;
	}
	call.ra = open_return_address(call.sp);
	if (site.flags & SITE_ENTRIES_ONLY) {
		if (site.call != HEAP_MALLOC)
			bpf_map_update_elem(&open_calls, &tid, &call, BPF_ANY);
		key->addr = 0;
		if (call.size >> ADDRESS_BITS == 0)
			maybe_choose(&call, budget_of(site), chosen);
		return false;
	}
	if (site.call == HEAP_POSIX_MEMALIGN)
		call.out = key->addr;
	if ((site.call == HEAP_REALLOC || site.call == HEAP_REALLOCARRAY) &&
	    live_take(key, &call.old))
		call.old_addr = key->addr;
	if (bpf_map_update_elem(&open_calls, &tid, &call, BPF_ANY))
		counter_add(BPF_LOST_CALLS_FULL, 1);
	return !(site.flags & SITE_RETURNS_BY_SITES);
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
		maybe_choose(&call, budget_of(site), chosen);
	} else if (call.old_addr && call.size) {
		/* A realloc that fails leaves the old block; one to size zero has freed it. */
		key->addr = call.old_addr;
		live_put(key, &call.old, false);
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
		/* Another agent may have asked for more samples than we did. */
		__u64 size = REGS_ARG2(regs), offered = heap_odds(size, (__u32)REGS_ARG3(regs));
		__u64 wanted = heap_odds(size, heap_sample_bytes);

		moving.sp = regs->sp;
		if ((outer && is_nested(task, outer, &moving)) || size >> ADDRESS_BITS)
			return;
		if (event == LIBRARY_ALLOCATED_UNTRACKED) {
			chosen->key.addr = 0;
			counter_add(BPF_LOST_LIVE_FULL, 1);
		}
		chosen->size = size;
		if (wanted >= offered)
			chosen->odds = offered;
		else if (bpf_get_prandom_u32() < (wanted << 32) / offered)
			chosen->odds = wanted;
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

/* True if a return probe is wanted. Apart from the walk: together they would overflow BPF's stack.
 */
__noinline int follow_call(__u64 cookie, struct allocation *chosen)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	union heap_site site = { cookie };
	struct live_block freed = {}; /* some verifiers refuse to pass it on unset */

	if (!chosen)
		return 0;
	/* Forget a block before it is really freed, or another thread could be given it first. */
	if (site.call == HEAP_FREE)
		live_take(&chosen->key, &freed);
	else if (site.call == HEAP_LIBRARY)
		on_library_event(task, regs, chosen);
	else if (site.call == HEAP_RETURN_PROBE || site.call == HEAP_RETURN_SITE)
		on_return(task, regs, site, chosen);
	else if (site.call != HEAP_IGNORED)
		return on_call(task, regs, site, chosen);
	return 0;
}

SEC("uprobe")
int on_heap_probe(struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	union heap_site site = { bpf_get_attach_cookie(regs) };
	struct allocation chosen = { .key = { process_key_of(task, pid_of(task)),
					      REGS_ARG1(regs) } };
	struct heap_budget *budget = budget_of(site);
	__u64 cost_ns = site.cost_ns;

	if (use_sessions && regs->ip != bpf_get_func_ip(regs)) {
		site.call = HEAP_RETURN_PROBE;
		cost_ns = budget ? budget->return_cost_ns : 0;
	}

	bool wants_return = follow_call(site.cookie, &chosen);

	if (chosen.odds) {
		__u64 start_ns = bpf_ktime_get_ns();

		sample_allocation(&chosen);
		cost_ns += bpf_ktime_get_ns() - start_ns;
	}
	if (budget)
		budget_charge(budget, cost_ns, chosen.key.process.pid);
	return use_sessions && !wants_return;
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
