/*
 * Charging a target for its traps, against the CPU time that it can really have. The target has a
 * debt of its own, which is not paid off while it waits for a CPU. A cgroup with a quota has
 * another, for all of its processes. BPF cannot take its own probe away, so when either debt is too
 * large it tells the agent and the agent's keeper.
 */
#pragma once

#include "bpf/abi/heap_debt.h"
#include "bpf/programs/count.bpf.h"

#define ALARM_SPACING_NS 10000000
#define MAX_QUOTA_DEPTH 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct cfs_bandwidth {
	__s64 hierarchical_quota;
};

struct task_group {
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct sched_info {
	__u64 run_delay;
};

struct task_struct___budget {
	struct task_group *sched_task_group;
	struct sched_info sched_info;
};
#pragma clang attribute pop

ARRAY_MAP(heap_budgets, struct heap_budget, BPF_F_MMAPABLE);

/* By thread id, its time in run queues as of its last trap. By task group, that cgroup's debt. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u64);
} heap_clocks SEC(".maps");

/* The phases whose budgets are spent, for the keeper. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} heap_alarms SEC(".maps");

static __always_inline struct heap_budget *budget_of(union heap_site site)
{
	return site.budget ? array_at(&heap_budgets, site.budget) : NULL;
}

static __always_inline __u64 *heap_clock(__u64 key, __u64 initial)
{
	__u64 *clock = bpf_map_lookup_elem(&heap_clocks, &key);

	if (clock)
		return clock;
	bpf_map_update_elem(&heap_clocks, &key, &initial, BPF_NOEXIST);
	return bpf_map_lookup_elem(&heap_clocks, &key);
}

/* How long the current thread has waited for a CPU since its last trap. */
static __always_inline __u64 time_waited(struct task_struct___budget *task)
{
	if (!bpf_core_field_exists(task->sched_info.run_delay))
		return 0;

	__u64 total_ns = BPF_CORE_READ(task, sched_info.run_delay);
	__u64 *clock = heap_clock((__u32)bpf_get_current_pid_tgid(), total_ns);
	__u64 before_ns = clock ? __sync_lock_test_and_set(clock, total_ns) : total_ns;

	return total_ns > before_ns ? total_ns - before_ns : 0;
}

/*
 * The cgroup whose quota binds the task, or 0. Each cgroup has the least quota of its ancestors, or
 * -1 for none. Before Linux 6.6 a new one has 0 until some quota is next set.
 */
static __always_inline __u64 find_quota(struct task_struct___budget *task, __u64 *quota)
{
	struct task_group *group = NULL, *found = NULL;

	if (!bpf_core_field_exists(group->cfs_bandwidth.hierarchical_quota))
		return 0;
	group = BPF_CORE_READ(task, sched_task_group);
	for (int i = 0; group && i < MAX_QUOTA_DEPTH; i++) {
		__s64 own = BPF_CORE_READ(group, cfs_bandwidth.hierarchical_quota);

		if (own < 0 || (own && found && (__u64)own != *quota))
			break;
		if (own) {
			*quota = own;
			found = group;
		}
		group = BPF_CORE_READ(group, parent);
	}
	return (__u64)found;
}

__noinline int budget_charge(__u64 cookie, __u64 cost_ns, __u32 pid)
{
	struct heap_budget *budget = budget_of((union heap_site){ cookie });

	if (!budget || !budget->slowness)
		return 0;
	cost_ns += budget->crowd_ns;

	struct task_struct___budget *task = (void *)bpf_get_current_task();
	__u64 now_ns = bpf_ktime_get_ns(), quota = QUOTA_ONE;
	__u64 waited_ns = time_waited(task), group = find_quota(task, &quota);
	/* Several threads can wait at once, and one may have trapped meanwhile. */
	__s64 since_ns = now_ns - __sync_lock_test_and_set(&budget->last_trap_ns, now_ns);

	if ((__s64)waited_ns > since_ns)
		waited_ns = since_ns > 0 ? since_ns : 0;

	bool is_over = heap_debt_add(&budget->paid_until_ns, budget, cost_ns, QUOTA_ONE, waited_ns,
				     now_ns);
	__u64 *shared = group ? heap_clock(group, 0) : NULL;

	if (shared && quota)
		is_over |= heap_debt_add(shared, budget, cost_ns, quota, 0, now_ns);
	if (is_over)
		budget->spent = true;
	/* Again and again, since a ring can be full and a probe can come late. */
	if (budget->spent && now_ns > budget->alarm_ns + ALARM_SPACING_NS) {
		budget->alarm_ns = now_ns;
		bpf_ringbuf_output(&heap_alarms, &budget->phase, sizeof(budget->phase),
				   BPF_RB_FORCE_WAKEUP);
		send_notice(NOTICE_BUDGET_SPENT, pid);
	}
	return 0;
}
