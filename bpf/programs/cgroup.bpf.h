/* The cgroup that a sample is labelled by, and the processes that user space has ruled out. */
#pragma once

#include "bpf/programs/scope.bpf.h"

#define MAX_SUBSYSTEMS 24
#define NR_ANNOUNCED 1024

/* The v1 hierarchy that labels come from, or 0 for v2; and a controller that it has. */
const volatile __u32 label_hierarchy;
__u32 label_subsystem;

bool has_exclusions;
ARRAY_MAP(exclusions, struct exclusion_set, BPF_F_MMAPABLE);

/* Each cgroup's path is sent once a window, so user space may forget those that it has not seen. */
__u64 announced[NR_ANNOUNCED];

static __always_inline struct cgroup *cgroup_of_subsystem(struct css_set *set, __u32 subsystem)
{
	struct cgroup_subsys_state *state = NULL;

	bpf_probe_read_kernel(&state, sizeof(void *),
			      (void *)set + bpf_core_field_offset(set->subsys) +
				      subsystem * sizeof(void *));
	return BPF_CORE_READ(state, cgroup);
}

static __always_inline void learn_label_subsystem(struct task_struct *task)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	__u32 count = bpf_core_field_size(set->subsys) / sizeof(void *);

	for (__u32 i = 0; label_hierarchy && i < count && i < MAX_SUBSYSTEMS; i++) {
		struct cgroup *cgroup = cgroup_of_subsystem(set, i);

		if ((__u32)BPF_CORE_READ(cgroup, root, hierarchy_id) == label_hierarchy)
			label_subsystem = i;
	}
}

static __always_inline struct cgroup *label_cgroup(struct task_struct *task)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);

	return label_hierarchy ? cgroup_of_subsystem(set, label_subsystem) :
				 BPF_CORE_READ(set, dfl_cgrp);
}

static __always_inline __u64 label_cgroup_id(struct task_struct *task)
{
	if (!label_hierarchy)
		return task->cgroups->dfl_cgrp->kn->id;

	struct cgroup *cgroup = label_cgroup(task);

	return BPF_CORE_READ(cgroup, kn, id);
}

static __always_inline bool has_exclusion(__u64 key)
{
	const struct exclusion_set *set = array_at(&exclusions, set_of(key, NR_EXCLUSION_SETS));

	for (int way = 0; set && way < TABLE_WAYS; way++)
		if (set->keys[way] == key)
			return true;
	return false;
}

/* Call it once the head is filled in, and before anything is read from the process. */
__noinline int is_excluded(struct scratch *s)
{
	if (!s || !has_exclusions ||
	    !(has_exclusion(exclusion_of_cgroup(s->head.cgroup)) ||
	      has_exclusion(exclusion_of_process(&s->head))))
		return false;
	counter_add(BPF_EXCLUDED, 1);
	return true;
}

/*
 * Sends the path from the hierarchy's true root, which /proc cannot give for a process that has
 * gone, nor to an agent in a cgroup namespace. No walk is under way, so its blocks are free.
 */
__noinline int announce_cgroup(struct scratch *s, __u64 task)
{
	if (!s)
		return 0;

	__u64 key = mix(mix(0, s->head.cgroup), s->head.epoch);

	/* Or clang takes the remainder ahead of the last XOR, whose bounds Linux 6.1 forgets. */
	barrier_var(key);

	__u64 *slot = &announced[key % NR_ANNOUNCED];
	struct cgroup_record *record = (void *)s->blocks;

	if (*slot == key)
		return 0;

	struct cgroup *cgroup = label_cgroup((struct task_struct *)task);

	record->type = RECORD_CGROUP;
	record->len = 0;
	record->id = BPF_CORE_READ(cgroup, kn, id);
	for (int i = 0; i < CGROUP_RECORD_LEVELS; i++) {
		struct cgroup *parent = BPF_CORE_READ(cgroup, self.parent, cgroup);
		__u32 at = READ_ONCE(record->len);

		if (!parent || at > sizeof(record->names) - CGROUP_NAME_SIZE)
			break;

		long len = bpf_probe_read_kernel_str(record->names + at, CGROUP_NAME_SIZE,
						     BPF_CORE_READ(cgroup, kn, name));

		record->len = at + (len > 0 ? len : 0);
		cgroup = parent;
	}

	__u64 size = offsetof(struct cgroup_record, names) + READ_ONCE(record->len);

	barrier_var(size);
	if (size <= sizeof(*record) &&
	    !bpf_ringbuf_output(&records, record, size, BPF_RB_NO_WAKEUP))
		*slot = key;
	return 0;
}
_Static_assert(sizeof(struct cgroup_record) <= 2 * STACK_BLOCK, "the record outgrew its room");
