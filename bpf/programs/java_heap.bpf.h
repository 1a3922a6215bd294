/*
 * Allocations in the Java heap. A thread takes objects from a buffer of its own, and calls the VM
 * only for the one that does not fit. An object's chance of being that one goes by its size, so it
 * is a fair sample of the buffer's bytes.
 */
#pragma once

#include "bpf/abi/heap.h"
#include "bpf/abi/heap_odds.h"
#include "bpf/walk/generated.bpf.h"

#define JAVA_THINNING_SHIFT 4

/* Once half of the budget is in debt, fewer samples are taken, so that the probes can stay on. */
static __always_inline __u64 java_odds(__u64 bytes, __u64 mean_bytes,
				       const struct heap_budget *budget)
{
	bool is_short = budget && budget->slowness &&
			budget->paid_until_ns > bpf_ktime_get_ns() + budget->credit_ns / 2;

	return heap_odds(bytes, mean_bytes) >> (is_short ? JAVA_THINNING_SHIFT : 0) | 1;
}

/* Call it after the walk. A process that is not attached to yet gets no label. */
__noinline int label_java_class(struct scratch *s, __u64 class)
{
	if (!s)
		return 0;
	s->head.flags |= TRACE_JAVA_HEAP;
	if (s->code.walker != WALKER_HOTSPOT &&
	    (s->code.walker || !find_code_walker(s) || s->code.walker != WALKER_HOTSPOT))
		return 0;

	struct program_label *label = s->labels.labels;
	__u64 name = code_word(s, class + HOTSPOT(s)->class_name);
	__u64 len = (__u16)code_word(s, name + HOTSPOT(s)->symbol_length);

	__builtin_memset(&s->labels, 0, offsetof(struct label_record, labels) + sizeof(*label));
	barrier_var(len);
	if (len > sizeof(label->value))
		len = sizeof(label->value);
	barrier_var(len);
	if (!code_read(label->value, len, name + HOTSPOT(s)->symbol_body))
		return 0;
	s->labels.nr_labels = 1;
	s->head.flags |= TRACE_LABELLED;
	for (__u64 i = 0; i < sizeof(label->value) / 8; i++)
		s->head.hash = mix(s->head.hash, ((const __u64 *)label->value)[i]);
	return 0;
}
