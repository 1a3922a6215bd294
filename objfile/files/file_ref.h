/* A file as a process maps it, and how to open that very file. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define FILE_REF_ANCESTORS 4

struct file_ref {
	/* As perf's mmap records and /proc/PID/maps give them, which stat() may not. */
	uint32_t dev_major, dev_minor;
	uint64_t ino;
	uint64_t ino_generation; /* 0 if unknown */
	const char *path;	 /* never NULL; may end in " (deleted)" */

	pid_t pid;			     /* as our /proc numbers it */
	pid_t ancestors[FILE_REF_ANCESTORS]; /* nearest first; unused ones are 0 */
	uint64_t start, end, file_off;	     /* the mapping */
	uint64_t mapped_unix_ns;	     /* when it was made, or 0 if unknown */
	bool in_archive;  /* what is wanted is an ELF file inside this one, that holds file_off */
	bool is_assembly; /* what is wanted is the lines of a .NET assembly */
};

static inline bool file_ref_same_device(const struct file_ref *a, const struct file_ref *b)
{
	return a->dev_major == b->dev_major && a->dev_minor == b->dev_minor;
}

/*
 * Returns a read-only descriptor, which the caller closes, or a negative errno: -ENOENT if the
 * file is gone, -ESTALE if it has changed since it was mapped. Callable from any thread, but it
 * can block for ever on a dead file system. It refuses a ref that is in_archive, since an offset
 * from that one's index would mean other bytes in the archive.
 */
MUST_CHECK int file_ref_open(const struct file_ref *ref, struct error *err);
