/* Charging a target for its traps. BPF cannot take its own probe away, so it asks user space to. */
#pragma once

#include "bpf/count.bpf.h"
#include "bpf/heap_abi.h"

ARRAY_MAP(heap_budgets, struct heap_budget, BPF_F_MMAPABLE);

static __always_inline struct heap_budget *budget_of(union heap_site site)
{
	return site.budget ? array_at(&heap_budgets, site.budget) : NULL;
}

static __always_inline void budget_charge(struct heap_budget *budget, __u64 cost_ns, __u32 pid)
{
	__u64 now_ns = bpf_ktime_get_ns();

	if (budget->paid_until_ns < now_ns)
		budget->paid_until_ns = now_ns;
	__sync_fetch_and_add(&budget->paid_until_ns, cost_ns * budget->slowness / 16);
	__sync_fetch_and_add(&budget->cost_ns, cost_ns);
	/* If the ring is full, the next trap tries again. */
	if (!budget->spent && budget->paid_until_ns > now_ns + budget->credit_ns)
		budget->spent = send_notice(NOTICE_BUDGET_SPENT, pid);
}
