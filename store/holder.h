/* Finds the daemon that still holds a lock file which has since been deleted. */
#pragma once

#include <sys/types.h>

/*
 * The pid of another process that has locked a deleted file of ours at the path of @fd, which is
 * the file that took its place; or 0. It reads /proc, so it sees only our PID namespace.
 */
pid_t holder_of_deleted_lock(int fd);
