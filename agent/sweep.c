#include "agent/sweep.h"

#include "process/procfs.h"

static void add_heap_target(void *heap, pid_t pid)
{
	heap_add_target(heap, pid, HEAP_IN_CGROUP);
}

static void offer_heap_target(void *heap, pid_t pid)
{
	heap_add_target(heap, pid, HEAP_OFFERED);
}

void sweep_targets(const struct config *config, const struct targets *targets,
		   struct capture *capture, struct heap *heap, bool has_heap_pods)
{
	capture_catch_up(capture);
	for (size_t i = 0; i < targets->cgroups.len; i++) {
		const struct cgroup_dir *dir = &targets->cgroups.items[i];

		capture_choose_cgroup(capture, i, dir);
		if (heap)
			cgroup_for_each_pid(dir->path, add_heap_target, heap);
	}
	if (!heap)
		return;
	/* Where rules choose among all processes, each is put forward and most are turned away. */
	if (!config_is_scoped(config) && rules_name_targets(&config->rules))
		procfs_for_each_pid(add_heap_target, heap);
	else if (!config_is_scoped(config) && has_heap_pods)
		procfs_for_each_pid(offer_heap_target, heap);
	heap_sweep(heap);
}
