/* What /proc says about a process. Reading its mappings takes its lock, so that can block. */
#pragma once

#include "base/vec.h"
#include "process/mapping.h"

struct procfs_snapshot {
	VEC(struct mapping *) mappings; /* the executable ones */
	/*
	 * Set these beforehand, or leave them 0 for no limit. Reading stops just past the second.
	 */
	size_t most_mappings, most_lines;
	size_t nr_lines;
	size_t nr_runs;	   /* of mappings of one file */
	size_t nr_dropped; /* for want of memory */
	char *exe_path;
	pid_t ancestors[FILE_REF_ANCESTORS];
};

/* False if the process is gone or has no memory of its own. Callable from any thread. */
bool procfs_snapshot_take(struct procfs_snapshot *snapshot, pid_t pid);
void procfs_snapshot_fini(struct procfs_snapshot *snapshot);
/* Adds the executable mappings in the text of a maps file, which it cuts into lines. */
void procfs_parse_maps(struct procfs_snapshot *snapshot, char *text);

/*
 * The nearest mappings of files, executable or not, below and above @addr: each a reference or
 * NULL.
 */
void procfs_find_neighbours(pid_t pid, uint64_t addr, struct mapping *neighbours[2]);
/* Whether @text occurs in the path of any of the process's mappings. */
bool procfs_maps_mention(pid_t pid, const char *text);
void procfs_for_each_pid(void (*visit)(void *ctx, pid_t pid), void *ctx);

/* The number on the line of /proc/PID/status that starts with @key and a colon, or -1. */
long procfs_status_field(pid_t pid, const char *key);
/* False for a process that is gone, or is a zombie. */
bool procfs_is_alive(pid_t pid);
/* Fails unless /proc shows our own PID namespace. */
MUST_CHECK int procfs_check(struct error *err);
