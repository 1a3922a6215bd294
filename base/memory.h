/*
 * The process's allowance of private memory, for any thread. Whatever grows with the host asks here
 * first, and does without when it is refused. What is used is the kernel's own count, so it covers
 * libraries, stacks and what malloc wastes. Until an allowance is set, nothing is refused.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory_shares.h"

/* In the order in which they are refused. Each may fill this many hundredths of the allowance. */
enum memory_use {
	MEMORY_FOR_CACHES = 30, /* what can be had again, or costs only some names */
	MEMORY_FOR_STACKS = 45,
	MEMORY_FOR_LEAVES = 52, /* the function that a sample was in, without its callers */
	MEMORY_FOR_COUNTS = 56, /* of one stack */
	MEMORY_FOR_TOTALS = 62, /* of one process */
	MEMORY_FOR_WORK = 100,	/* what is soon given back, such as a window being sent */
};

struct memory_resident {
	uint64_t own_bytes;
	uint64_t mapped_bytes; /* of files and of the kernel's buffers */
	/* Resident or not, as RLIMIT_AS and RLIMIT_DATA count. */
	uint64_t address_bytes, data_bytes;
};

/* With 0, there is none. Call it before the process has other threads that ask. */
void memory_set_allowance(uint64_t bytes);
/* @most, or @share of the allowance if that is less. */
uint64_t memory_share(uint64_t most, enum memory_share share);
bool memory_has_room(enum memory_use use, uint64_t bytes);
/* For base/alloc.c. The kernel is asked again once these add up. */
void memory_note_allocation(void *block);
/* For memory that is ours though the kernel's count leaves it out. Negative gives it back. */
void memory_note_held(int64_t bytes);
/* Gives the kernel what has been freed. */
void memory_trim(void);

/* A descriptor for memory_read_resident(), or -1. It stays with the process that opened it. */
int memory_open_resident(void);
/* Zeroes on failure. Safe in a signal handler. */
struct memory_resident memory_read_resident(int fd);
