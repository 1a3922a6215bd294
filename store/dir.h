/* The directory of windows as its one writer holds it: locked, private, and written atomically. */
#pragma once

#include "base/error.h"

struct store_dir {
	char *state_dir, *path; /* path is that of the windows directory */
	char *lock_path;
	int fd, lock_fd; /* either is -1 while the disk will not let us have it */
};

void store_dir_init(struct store_dir *dir, const char *state_dir); /* touches no disk */
void store_dir_fini(struct store_dir *dir);

/* Whether the directory or the lock that we hold has been deleted, moved or replaced. */
bool store_dir_is_stale(const struct store_dir *dir);
/*
 * Gets whatever writing needs and we do not have, or no longer have. -EBUSY if another process has
 * the lock.
 */
MUST_CHECK int store_dir_attach(struct store_dir *dir, struct error *err);
/*
 * For the directory @fd, which may have been made by hand, or have taken its parent's group. A
 * failure only warns, since the disk may be read-only, or have no owners.
 */
void store_dir_close_to_others(int fd, const char *path);
/* Enough for reading. Returns @dir->fd, and sets errno if that is -1. */
int store_dir_open(struct store_dir *dir);
/*
 * Returns 0 or a negative errno. On a busy disk, @sync can hold up sending and shutdown for
 * seconds. Without it, a window's checksum catches what a power cut leaves.
 */
MUST_CHECK int store_dir_write(const struct store_dir *dir, const char *name, const void *data,
			       size_t len, bool sync);
