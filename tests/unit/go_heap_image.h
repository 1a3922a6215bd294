/* A Go process's memory by hand, in which an address is an offset. */
#pragma once

#include <errno.h>

#include "base/reader.h"
#include "heap/go/records.h"

struct go_image_bucket {
	uint64_t next_in_chain, next, type, hash, size, depth, pcs[2];
	struct {
		uint64_t allocs, frees, alloc_bytes, free_bytes;
	} active, future[3];
};

struct go_heap_image {
	uint64_t unused, list, rate;
	struct go_image_bucket buckets[2];
};

#define GO_HEAP_AT(member) offsetof(struct go_heap_image, member)

/* Only the first bucket is on the list. The second is ready to go ahead of it. */
static inline struct go_heap_image go_heap_image_make(void)
{
	return (struct go_heap_image){
		.list = GO_HEAP_AT(buckets[0]),
		.rate = 512 << 10,
		.buckets = { { .type = 1,
			       .size = 64,
			       .depth = 2,
			       .pcs = { 11, 12 },
			       .active = { 10, 4 },
			       .future = { { 1 }, { 2, 3 }, { 4 } } },
			     { .next = GO_HEAP_AT(buckets[0]),
			       .type = 1,
			       .size = 32,
			       .depth = 2,
			       .pcs = { 21, 22 } } },
	};
}

static inline struct go_records go_heap_image_records(void)
{
	return (struct go_records){ .list_addr = GO_HEAP_AT(list), .rate_addr = GO_HEAP_AT(rate) };
}

/* For struct go_memory. @ctx is a struct reader. */
static inline int go_heap_image_read(void *ctx, const uint64_t *addrs, size_t count, size_t size,
				     void *out)
{
	for (size_t i = 0; i < count; i++) {
		struct reader r = *(struct reader *)ctx;

		reader_seek(&r, addrs[i]);

		const uint8_t *bytes = reader_take(&r, size);

		if (!bytes)
			return -EFAULT;
		memcpy((char *)out + i * size, bytes, size);
	}
	return 0;
}
