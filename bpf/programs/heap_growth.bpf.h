/* Whose page faults are sampled, when they are wanted only to explain a heap's growth. */
#pragma once

#include "bpf/abi/heap.h"
#include "bpf/programs/scope.bpf.h"

struct growth_filter growth_filter;

static __always_inline bool is_fault_unwanted(void)
{
	__u32 bit =
		growth_filter.is_on ? pid_of(bpf_get_current_task_btf()) % GROWTH_FILTER_BITS : 0;

	return growth_filter.is_on && !(growth_filter.pids[bit / 64] >> (bit % 64) & 1);
}
