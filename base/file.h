/* Whole-file reads and writes. These block, so the loop uses them on /proc and /sys alone. */
#pragma once

#include <linux/openat2.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

/* Appends the rest of @fd to @out, with an uncounted NUL after it. -EFBIG past @limit bytes. */
MUST_CHECK int file_read_fd(int fd, size_t limit, struct bytes *out);
/* The same for @path, which is relative to @dir_fd (or AT_FDCWD). */
MUST_CHECK int file_read(int dir_fd, const char *path, size_t limit, struct bytes *out,
			 struct error *err);
/* Returns 0 or a negative errno. */
MUST_CHECK int file_write_all(int fd, const void *data, size_t len);
/* Like mkdir -p. Only the last directory gets @mode; the others get 0755. */
MUST_CHECK int file_make_dirs(const char *path, mode_t mode, struct error *err);
/* An O_PATH descriptor, which opens no device or FIFO, or -1. @resolve is as for openat2(). */
MUST_CHECK int file_locate(int dir_fd, const char *path, uint64_t resolve);
