/*
 * The kernel's copy of the unwind rows of hot code. The pool is written like a log: when it wraps,
 * the oldest granules go, and any that is still hot costs one copied stack to bring back.
 */
#pragma once

#include "base/map.h"
#include "capture/bpf/programs.h"
#include "objfile/index/index.h"

struct pool_run {
	uint64_t key;
	uint32_t pos, units;
};

struct pool {
	const struct walk_maps *maps;
	VEC(struct pool_run) runs; /* oldest first, from first_run */
	size_t first_run;
	uint32_t next_pos;
	uint32_t next_victim;
	bool wrapped;
	struct map misses; /* by file, until the pool has wrapped */
	uint64_t loads, evictions;
};

void pool_init(struct pool *pool, const struct walk_maps *maps);
void pool_fini(struct pool *pool);
/* Makes sure that the kernel has @granule of the file with serial number @file. */
void pool_need(struct pool *pool, uint32_t file, const struct index *index, uint32_t granule);
/* Loads as much of the file as fits in room that has never been used, nearest @granule first. */
void pool_prefetch(struct pool *pool, uint32_t file, const struct index *index, uint32_t granule);
