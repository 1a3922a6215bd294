/*
 * Reads the data structures of another process through a small cache of its pages. Its memory is
 * hostile input. A read that fails gives zeroes, and the failure sticks until the caller clears it.
 * Like any read of a process, it can block.
 */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

#define TARGET_READER_PAGE 4096
#define TARGET_READER_PAGES 64
#define TARGET_READER_FETCH_WORK 256 /* fetching a page takes about as long as this many reads */

struct target_reader {
	pid_t pid;
	bool failed;
	uint64_t work_left; /* in reads, which bounds the time spent on any input */
	/* target_memory_read(), unless a test has its own memory. */
	bool (*fetch)(pid_t pid, uint64_t addr, void *out, size_t size);
	uint64_t cached[TARGET_READER_PAGES]; /* each page's address plus one, or 0 */
	uint8_t pages[TARGET_READER_PAGES][TARGET_READER_PAGE];
};

/* Release it with free(). */
MUST_CHECK struct target_reader *target_reader_new(pid_t pid, uint64_t max_work);
/* The reads that follow see the process as it is then. */
void target_reader_forget(struct target_reader *r);
bool target_read(struct target_reader *r, uint64_t addr, void *out, size_t size);
/* A little-endian integer of @size bytes. */
uint64_t target_uint(struct target_reader *r, uint64_t addr, size_t size);
/* Reads up to a NUL, cutting the text to fit. Returns @out. */
char *target_string(struct target_reader *r, uint64_t addr, char *out, size_t size);

static inline uint64_t target_u64(struct target_reader *r, uint64_t addr)
{
	return target_uint(r, addr, 8);
}

static inline uint32_t target_u32(struct target_reader *r, uint64_t addr)
{
	return (uint32_t)target_uint(r, addr, 4);
}

static inline uint16_t target_u16(struct target_reader *r, uint64_t addr)
{
	return (uint16_t)target_uint(r, addr, 2);
}

static inline uint8_t target_u8(struct target_reader *r, uint64_t addr)
{
	return (uint8_t)target_uint(r, addr, 1);
}
