/* Choosing the instructions of a function to probe, by reading its code. */
#pragma once

#include "base/vec.h"

#define SITES_MAX_RETURNS 24

/* Reads up to @len bytes of the file, and returns how many. */
typedef size_t sites_reader(void *ctx, uint64_t file_off, uint8_t *out, size_t len);

struct site {
	uint64_t file_off;
	bool emulated; /* otherwise the kernel steps it out of line, which can cost 30 times more */
};

/*
 * The first instruction that the kernel emulates, if nothing before it changes the stack pointer or
 * the first @nr_args arguments. Otherwise the function's first.
 */
struct site sites_entry(sites_reader *read, void *ctx, uint64_t function, unsigned int nr_args);
/* Finds the return instructions that direct jumps lead to. Returns how many. */
size_t sites_returns(sites_reader *read, void *ctx, uint64_t function,
		     uint64_t out[SITES_MAX_RETURNS]);
