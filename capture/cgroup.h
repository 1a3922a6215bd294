/* Cgroups that the user names, in v1, v2 or hybrid hierarchies. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "bpf/abi/shared.h"

struct cgroup_dir {
	struct scope_cgroup scope;
	char *path;
};

/* @name is a directory of a cgroup file system, or a v2 path as /proc/PID/cgroup shows it. */
MUST_CHECK int cgroup_dir_init(struct cgroup_dir *dir, const char *name, struct error *err);
void cgroup_dir_fini(struct cgroup_dir *dir);
/* What is at its path now, which may have been removed and made again. */
struct scope_cgroup cgroup_dir_current(const struct cgroup_dir *dir);
/* The v1 hierarchy in which units and containers are most likely to have a cgroup; 0 for v2. */
uint32_t cgroup_label_hierarchy(void);
/* "/a/b", or NULL if @record, of @size bytes, is malformed. The caller frees it. */
MUST_CHECK char *cgroup_path_of_record(const struct cgroup_record *record, size_t size);
/* Calls @visit for each process in the cgroup at @path and in those below it. */
void cgroup_for_each_pid(const char *path, void (*visit)(void *ctx, pid_t pid), void *ctx);
