/*
 * The arithmetic of a budget for traps, for BPF and for the tests. Each trap adds to a debt, which
 * time pays off. The debt is kept as the time by which it will have been paid.
 */
#pragma once

#include "bpf/abi/heap.h"

/* A cgroup's CPU quota, as the kernel keeps it: this stands for one whole CPU. */
#define QUOTA_ONE (1ULL << 20)

/*
 * Adds the time that it takes to pay off @cost_ns with @quota of a CPU, and @unpaid_ns that have
 * passed without paying anything. True if the debt is now more than the budget's credit.
 */
static inline int heap_debt_add(__u64 *paid_until_ns, const struct heap_budget *budget,
				__u64 cost_ns, __u64 quota, __u64 unpaid_ns, __u64 now_ns)
{
	__u64 owed_ns = cost_ns * budget->slowness / 16 * QUOTA_ONE / quota;

	if (*paid_until_ns + unpaid_ns < now_ns)
		*paid_until_ns = now_ns;
	else
		owed_ns += unpaid_ns;
	return __sync_fetch_and_add(paid_until_ns, owed_ns) + owed_ns > now_ns + budget->credit_ns;
}
