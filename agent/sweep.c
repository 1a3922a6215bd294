#include "agent/sweep.h"

#include "base/clock.h"
#include "process/procfs.h"

/* A process is often moved into its cgroup just after it starts. */
#define NEWBORN_NS NS_PER_SEC

struct members {
	struct map pids;
	struct heap *heap;
};

static void add_heap_target(void *heap, pid_t pid)
{
	heap_add_target(heap, pid, HEAP_IN_CGROUP);
}

static void add_member(void *ctx, pid_t pid)
{
	struct members *members = ctx;

	map_put_num(&members->pids, (uint64_t)pid, 1);
	if (members->heap)
		add_heap_target(members->heap, pid);
}

static void sweep_cgroups(const struct targets *targets, struct capture *capture, struct heap *heap)
{
	struct members members = { .heap = heap };
	uint64_t now_ns = clock_mono_ns();

	for (size_t i = 0; i < targets->cgroups.len; i++) {
		const struct cgroup_dir *dir = &targets->cgroups.items[i];

		capture_choose_cgroup(capture, i, dir);
		cgroup_for_each_pid(dir->path, add_member, &members);
	}
	processes_ignore_others(capture_processes(capture), &members.pids,
				now_ns - MIN(now_ns, NEWBORN_NS));
	map_fini(&members.pids);
}

static void offer_heap_target(void *heap, pid_t pid)
{
	heap_add_target(heap, pid, HEAP_OFFERED);
}

void sweep_targets(const struct config *config, const struct targets *targets,
		   struct capture *capture, struct heap *heap, bool has_heap_pods)
{
	capture_catch_up(capture);
	if (targets->cgroups.len)
		sweep_cgroups(targets, capture, heap);
	if (!heap)
		return;
	/* Where rules choose among all processes, each is put forward and most are turned away. */
	if (!config_is_scoped(config) && rules_name_targets(&config->rules))
		procfs_for_each_pid(add_heap_target, heap);
	else if (!config_is_scoped(config) && has_heap_pods)
		procfs_for_each_pid(offer_heap_target, heap);
	heap_sweep(heap);
}
