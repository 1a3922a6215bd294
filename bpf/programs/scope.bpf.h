/* Who the current process is, and whether it is one that we were asked to profile. */
#pragma once

#include "bpf/common/state.bpf.h"

#define MAX_HIERARCHIES 32
#define MAX_CGROUP_DEPTH 32

const volatile bool scope_by_pid;
const volatile bool scope_follows_forks;
const volatile __u32 nr_scope_cgroups;
/* These change: a service that restarts gets a new cgroup at the same path. */
struct scope_cgroup scope_cgroups[MAX_SCOPE_CGROUPS];

/* A bit for each pid. A fork writes the child's, so an exit has nothing to clean up. */
ARRAY_MAP(scope_pids, __u64, BPF_F_MMAPABLE);

/* Our own child, which is of no interest until it has become the command. */
__u32 command_pid;

__u64 own_pid_ns;
__u32 own_pid_level;

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) +
	       (__u64)level * bpf_core_type_size(struct upid);
}

static __always_inline void learn_pid_namespace(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);

	own_pid_level = BPF_CORE_READ(pid, level);

	struct upid *upid = upid_at(pid, own_pid_level);

	own_pid_ns = (__u64)BPF_CORE_READ(upid, ns);
}

/* The process's id in our PID namespace; 0 for the idle task and for those outside it. */
static __always_inline __u32 pid_of_any(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);

	if (BPF_CORE_READ(pid, level) < own_pid_level)
		return 0;

	struct upid *upid = upid_at(pid, own_pid_level);

	return (__u64)BPF_CORE_READ(upid, ns) == own_pid_ns ? BPF_CORE_READ(upid, nr) : 0;
}

/* The same, quicker, for the current task. */
static __always_inline __u32 pid_of(struct task_struct *task)
{
	return own_pid_level ? pid_of_any(task) : task->tgid;
}

static __always_inline struct process_key process_key_of(struct task_struct *task, __u32 pid)
{
	return (struct process_key){ .start_ns = task->group_leader->start_time,
				     .pid = pid,
				     .exec_id = task->self_exec_id };
}

static __always_inline bool pid_chosen(__u32 pid)
{
	const __u64 *word = array_at(&scope_pids, pid / 64);

	return word && ((*word >> (pid % 64)) & 1);
}

/* Raw, because libbpf would read all of the kernel's types to attach a typed one. */
SEC("raw_tp/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = bpf_get_current_task_btf(), *child = (void *)args[1];

	if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid))
		return 0;

	__u32 pid = pid_of_any(child);
	__u64 *word = array_at(&scope_pids, pid / 64), bit = 1ULL << (pid % 64);

	if (!pid || !word)
		return 0;
	if (scope_follows_forks && pid_chosen(pid_of(parent)))
		__sync_fetch_and_or(word, bit);
	else if (*word & bit)
		__sync_fetch_and_and(word, ~bit);
	return 0;
}

/* The address of a task's cgroup in a v1 hierarchy, or in v2 for 0. */
__noinline __u64 cgroup_in(__u64 task, __u64 hierarchy)
{
	struct css_set *set = BPF_CORE_READ((struct task_struct *)task, cgroups);

	if (!hierarchy)
		return (__u64)BPF_CORE_READ(set, dfl_cgrp);

	struct list_head *head = (void *)set + bpf_core_field_offset(set->cgrp_links), *at = head;

	for (int i = 0; i < MAX_HIERARCHIES; i++) {
		at = BPF_CORE_READ(at, next);
		if (!at || at == head)
			break;

		struct cgrp_cset_link *link =
			(void *)at - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

		if ((__u64)BPF_CORE_READ(cgroup, root, hierarchy_id) == hierarchy)
			return (__u64)cgroup;
	}
	return 0;
}

__noinline int under_cgroup(__u64 task, __u64 hierarchy, __u64 id)
{
	struct cgroup *cgroup = (void *)cgroup_in(task, hierarchy);

	for (int i = 0; cgroup && i < MAX_CGROUP_DEPTH; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == id)
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

/* @task is an address, and @pid its process's. */
static __always_inline bool task_in_scope(__u64 task, __u32 pid)
{
	if (!pid)
		return false;
	if (scope_by_pid && pid_chosen(pid))
		return true;
	for (__u32 i = 0; i < nr_scope_cgroups && i < MAX_SCOPE_CGROUPS; i++)
		if (under_cgroup(task, scope_cgroups[i].hierarchy, scope_cgroups[i].id))
			return true;
	return !scope_by_pid && !nr_scope_cgroups;
}

/* @pid is the current process's. */
static __always_inline bool in_scope(__u32 pid)
{
	return task_in_scope(nr_scope_cgroups ? bpf_get_current_task() : 0, pid);
}
