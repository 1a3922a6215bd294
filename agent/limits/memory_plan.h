/* How --memory-limit is divided. docs/limits.md tells what happens as each part fills. */
#pragma once

#include "config/config.h"

struct memory_plan {
	uint64_t limit_bytes;
	bool is_automatic;
	uint64_t kernel_bytes;	/* what maps and buffers should shrink to */
	uint64_t helpers_bytes; /* the processes that open and parse files */
	uint64_t demangler_bytes;
	uint64_t index_bytes; /* the resident pages of indexes */
};

/* @cgroup_bytes is UINT64_MAX if there is no such limit. */
struct memory_plan memory_plan_make(const struct config *config, uint64_t cgroup_bytes,
				    uint64_t ram_bytes);
/*
 * What is left for base/memory.h, now that maps and buffers have taken @kernel_bytes. Fails if that
 * is too little, unless nobody chose the limit.
 */
MUST_CHECK int memory_plan_allowance(const struct memory_plan *plan, uint64_t kernel_bytes,
				     uint64_t *bytes, struct error *err);
