/*
 * Reads another process's memory. A read can block for as long as the page takes to come from a
 * disk or a network, so the loop never makes one.
 */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

#define TARGET_MEMORY_MAX_PIECES 1024 /* IOV_MAX */

/* Reads up to the first page that cannot be read, and returns how many bytes that is. */
size_t target_memory_read_some(pid_t pid, uint64_t addr, void *out, size_t size);
/* Reads @size bytes from each of @addrs, end to end. -EFAULT if only some could be read. */
MUST_CHECK int target_memory_gather(pid_t pid, const uint64_t *addrs, size_t count, size_t size,
				    void *out);

static inline bool target_memory_read(pid_t pid, uint64_t addr, void *out, size_t size)
{
	return target_memory_read_some(pid, addr, out, size) == size;
}
