/*
 * The heap profile that Go's runtime keeps of itself: a list of buckets, one for each stack and
 * size, that only ever grows at its head. This reads it from outside while the program runs, and
 * trusts none of it.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define GO_RECORDS_MAX_BUCKETS (1 << 17)
#define GO_RECORDS_MAX_PCS (1 << 22)
#define GO_RECORDS_MAX_DEPTH 1026
#define GO_MEMORY_MAX_PIECES 256

struct go_memory {
	/* Reads @size bytes at each of @count addresses into @out. 0, or a negative errno. */
	int (*read)(void *ctx, const uint64_t *addrs, size_t count, size_t size, void *out);
	void *ctx;
};

/* Counts are of samples, since the program began. */
struct go_bucket {
	uint64_t counts_addr, size;
	uint32_t first_pc, nr_pcs; /* within new_pcs, after the reading that found it */
	uint64_t allocs;	   /* up to now */
	uint64_t published;	   /* in use, as of the last cycle that the runtime has published */
	uint64_t unfreed;	   /* not yet found to be garbage */
};

/* Set the first three, and leave the rest as zeroes. */
struct go_records {
	uint64_t list_addr, rate_addr; /* of runtime.mbuckets and runtime.MemProfileRate */
	bool has_short_counts;	       /* from Go 1.27 */
	uint64_t newest, rate;
	bool has_published;
	VEC(struct go_bucket) buckets; /* each keeps its place */
	VEC(uint64_t) new_pcs;
	size_t nr_pcs; /* of all buckets */
};

/* Brings @records up to date. After a failure, it has no more buckets than before. */
MUST_CHECK int go_records_read(struct go_records *records, const struct go_memory *memory,
			       struct error *err);
void go_records_fini(struct go_records *records);

uint64_t go_records_in_use(const struct go_records *records, const struct go_bucket *bucket);
/* How many allocations of @size bytes one sample stands for. */
double go_records_weight(uint64_t size, uint64_t rate);
