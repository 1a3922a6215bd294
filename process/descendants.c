#include "process/descendants.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "process/procfs.h"

/* A tree that forks all the time always has new members, but @visit has heard of those by then. */
#define MAX_SEARCHES 4

struct relative {
	pid_t pid, parent;
};

struct search {
	struct map found; /* by pid */
	VEC(struct relative) others;
};

static void note_parent(void *ctx, pid_t pid)
{
	struct search *search = ctx;

	if (pid != getpid() && !map_get_num(&search->found, (uint64_t)pid))
		vec_push(&search->others,
			 (struct relative){ pid, (pid_t)procfs_status_field(pid, "PPid") });
}

/* Returns whether any of the others turned out to be the child of one that is found. */
static bool adopt_children(struct search *search, void (*visit)(void *ctx, pid_t pid), void *ctx)
{
	size_t before = search->found.len;

	vec_for_each(it, &search->others) {
		if (map_get_num(&search->found, (uint64_t)it->pid) ||
		    !map_get_num(&search->found, (uint64_t)it->parent))
			continue;
		map_put_num(&search->found, (uint64_t)it->pid, 1);
		visit(ctx, it->pid);
	}
	return search->found.len > before;
}

void descendants_for_each(const pid_t *roots, size_t nr_roots, void (*visit)(void *ctx, pid_t pid),
			  void *ctx)
{
	struct search search = {};
	size_t before = 0;

	for (size_t i = 0; i < nr_roots; i++)
		map_put_num(&search.found, (uint64_t)roots[i], 1);
	for (int i = 0; i < MAX_SEARCHES && search.found.len > before; i++) {
		before = search.found.len;
		search.others.len = 0;
		procfs_for_each_pid(note_parent, &search);
		/* Pids wrap, so a child can be listed ahead of its parent. */
		while (adopt_children(&search, visit, ctx))
			;
	}
	vec_fini(&search.others);
	map_fini(&search.found);
}
