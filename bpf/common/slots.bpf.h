/*
 * The reader's side of the tables that user space keeps for each process. A process is in one of
 * the TABLE_WAYS slots that its pid picks, and each slot has a sequence count.
 */
#pragma once

#include "bpf/common/regs.bpf.h"
#include "bpf/common/state.bpf.h"

#define ASSERT_SLOT(type)                                                         \
	_Static_assert(__builtin_offsetof(type, seq) == 0 &&                      \
			       __builtin_offsetof(type, key) ==                   \
				       __builtin_offsetof(struct slot_head, key), \
		       #type " must start like a slot_head")
ASSERT_SLOT(struct process_table);
ASSERT_SLOT(struct runtime_table);
ASSERT_SLOT(struct label_source);
ASSERT_SLOT(struct code_table);

struct slot_read {
	__u32 index, seq;
};

/* The process's slot, or NULL. What is read from it counts only if slot_is_intact() afterwards. */
static __always_inline const void *find_slot(void *map, __u32 nr_sets,
					     const struct process_key *key, struct slot_read *read)
{
	__u32 first = set_of(key->pid, nr_sets) * TABLE_WAYS;

	for (__u32 way = 0; way < TABLE_WAYS; way++) {
		const struct slot_head *slot = array_at(map, first + way);

		if (!slot)
			break;
		*read = (struct slot_read){ first + way, READ_ONCE(slot->seq) };
		order_loads();
		if (same_process(&slot->key, key))
			return slot;
	}
	return NULL;
}

/* @before is the slot's count as it was ahead of the reads. */
static __always_inline bool slot_is_intact(const __u32 *seq, __u32 before)
{
	order_loads();
	return before % 2 == 0 && READ_ONCE(*seq) == before;
}
