/* Getting a walked sample to user space: as a count, as a new stack, or as a copy to finish. */
#pragma once

#include "bpf/programs/cgroup.bpf.h"
#include "bpf/programs/copy.bpf.h"
#include "bpf/programs/labels.bpf.h"
#include "bpf/walk/walk.bpf.h"

const volatile __u32 nr_count_slots = 1; /* in each table; a power of two */

/* User space adds one to close a window. */
__u32 epoch;

ARRAY_MAP(count_slots, struct count_slot, BPF_F_MMAPABLE);

static __always_inline void begin_sample(struct scratch *s, struct task_struct *task, __u32 pid,
					 enum sample_kind kind, __u64 time_ns)
{
	struct trace_head *head = &s->head;
	const __u64 *names = (const __u64 *)head->comm;

	head->type = RECORD_TRACE;
	head->kind = kind;
	head->time_ns = time_ns;
	head->process = process_key_of(task, pid);
	head->cgroup = label_cgroup_id(task);
	head->generation = 0;
	head->nr_kernel = head->nr_user = 0;
	head->flags = 0;
	head->phase = head->family = head->waker = head->signal = 0;
	head->end = STACK_WHOLE;
	__builtin_memcpy(head->comm, task->group_leader->comm, NAME_SIZE);
	__builtin_memcpy(head->thread_name, task->comm, NAME_SIZE);

	__u64 hash =
		mix(mix(kind, head->process.start_ns), (__u64)pid << 32 | head->process.exec_id);

	for (int i = 0; i < 2 * NAME_SIZE / 8; i++)
		hash = mix(hash, names[i]);
	head->hash = mix(hash, head->cgroup);
}

static __always_inline bool send_notice(enum notice notice, __u32 pid)
{
	struct notice_record record = { RECORD_NOTICE, notice, pid, bpf_ktime_get_ns() };

	return !bpf_ringbuf_output(&records, &record, sizeof(record), BPF_RB_FORCE_WAKEUP);
}

static __always_inline bool send_trace(struct scratch *s)
{
	/* A wait's thread need not be the current one, so it is announced when it is chosen. */
	if (s->head.kind != SAMPLE_OFFCPU && s->head.kind != SAMPLE_WAKER)
		announce_cgroup(s, bpf_get_current_task());

	bool sent_parts = ring_has_room(s, false) && send_runtime_stack(s) && send_code_stack(s) &&
			  send_labels(s);
	__u64 *after = next_frame(s);
	__u64 size = sizeof(s->head) + 8 * ((__u64)s->head.nr_kernel + s->head.nr_user);
	/* A copy means a process or a file to look at while it is still there. */
	bool urgent = s->head.end == STACK_COPIED || has_new_code(s) || ring_used() > ring_size / 4;

	if (s->head.end == STACK_COPIED) {
		__builtin_memcpy(after, &s->cursor, sizeof(s->cursor));
		size += sizeof(s->cursor);
	}
	barrier_var(size);
	if (size <= sizeof(s->head) + sizeof(s->frames) && sent_parts &&
	    !bpf_ringbuf_output(&records, &s->head, size,
				urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		return true;
	counter_add(BPF_LOST_RING_FULL, 1);
	return false;
}

/* Adds to the stack's slot. A stack with no slot yet is sent, and takes one only if that worked. */
static __always_inline bool count_or_send(struct scratch *s, __u32 table)
{
	const struct trace_head *head = &s->head;
	struct count_slot *slot = NULL;

	for (__u32 i = 0; i < COUNT_PROBES; i++) {
		slot = array_at(&count_slots, table * nr_count_slots + (((head->hash >> 32) + i) &
									(nr_count_slots - 1)));
		if (!slot || !slot->hash)
			break;
		if (slot->hash == head->hash) {
			__sync_fetch_and_add(&slot->count, head->count);
			if (head->bytes)
				__sync_fetch_and_add(&slot->bytes, head->bytes);
			slot->last_ns = head->time_ns;
			return true;
		}
	}
	if (!send_trace(s))
		return false;
	if (slot)
		__sync_val_compare_and_swap(&slot->hash, 0, head->hash);
	return true;
}

/*
 * Joins the open window, which user space will not read until leave_window(). Returns the
 * window's count of writers, or NULL.
 */
static __always_inline __u64 *enter_window(struct scratch *s)
{
	struct cpu_state *cpu = array_at(&cpu_states, bpf_get_smp_processor_id());

	for (int attempt = 0; cpu && attempt < 3; attempt++) {
		__u32 seen = READ_ONCE(epoch);
		__u64 *writers = seen % 2 ? &cpu->writers[1] : &cpu->writers[0];

		__sync_fetch_and_add(writers, 1);
		order_memory();
		s->head.epoch = seen;
		if (READ_ONCE(epoch) == seen)
			return writers;
		__sync_fetch_and_add(writers, -1);
	}
	counter_add(BPF_LOST_NO_SCRATCH, 1);
	return NULL;
}

static __always_inline void leave_window(__u64 *writers)
{
	order_memory();
	__sync_fetch_and_add(writers, -1);
}

/* Call inside a window. True if the sample will reach user space, under s->head.hash. */
__noinline int submit_sample(struct scratch *s)
{
	if (!s)
		return false;

	struct trace_head *head = &s->head;

	if (head->end == STACK_COPIED)
		copy_stack(s);
	if (head->end == STACK_COPIED) {
		/* No two copies are known to be the same stack. */
		head->hash = mix(mix(head->hash, head->time_ns), head->scratch) | 1;
		head->flags |= s->copy_pages ? 0 : TRACE_NO_PAGES;
		return send_trace(s);
	}
	if (head->end == STACK_NO_ROOM && head->nr_user < MAX_USER_FRAMES)
		push_frame(s, s->cursor.pc);
	head->hash =
		mix(mix(head->hash, head->generation), (__u64)head->phase << 8 | head->end) | 1;
	return count_or_send(s, bpf_get_smp_processor_id() * 2 + head->epoch % 2);
}
