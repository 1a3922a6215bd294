/* The root directory of a process, which decides what debug files it can offer. */
#pragma once

#include "objfile/files/file_ref.h"

/*
 * A number for the mount namespace and root of @pid, or 0 if it is gone. Asks no file system but
 * /proc, so it does not block.
 */
uint64_t root_dir_id(pid_t pid);

struct root_dir_cache {
	pid_t pid;
	uint64_t id, until_ns;
};

/* The same, but asking once for all the files that one walk of a stack meets. */
uint64_t root_dir_id_cached(struct root_dir_cache *cache, pid_t pid);
/* That of the nearest of @ref's ancestors that is left, or 0. */
uint64_t root_dir_id_of_ancestors(const struct file_ref *ref);
/* An O_PATH descriptor of the root with @id, through @ref's process or an ancestor; or -1. */
MUST_CHECK int root_dir_open(const struct file_ref *ref, uint64_t id);
