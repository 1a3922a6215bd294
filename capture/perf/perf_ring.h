/* One CPU's buffer of perf's samples. Any number of events write to it, and it outlives them. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/vec.h"
#include "bpf/abi/shared.h"

/* A record's size is 16 bits. Each takes this much of the ring, however little stack there is. */
#define PERF_RECORD_BYTES ((size_t)64 * 1024)

struct perf_ring {
	int fd, cpu;
	enum sample_kind kind;
	size_t size;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	bool was_full; /* at some time, so the kernel may have a loss to tell of */
	uint64_t lost;
	uint64_t nr_accepted; /* for its owner to count */
};

struct perf_sample {
	uint64_t event_id; /* for an inherited event, that of the one that we opened */
	uint64_t time_ns;
	uint32_t pid, tid; /* 0 outside our PID namespace */
	uint64_t abi;	   /* PERF_SAMPLE_REGS_ABI_NONE if it has no user registers */
	struct cursor cursor;
	uint64_t stack_pos, stack_len;
	uint16_t nr_kernel;
	uint64_t kernel_frames[MAX_KERNEL_FRAMES];
};

/* An event whose samples perf_ring_read() understands. */
struct perf_event_attr perf_ring_attr(enum sample_kind kind, uint64_t period);

/* @size is a power of two. Fails with -EPERM if that is more than we may lock in memory. */
MUST_CHECK int perf_ring_init(struct perf_ring *ring, int cpu, enum sample_kind kind, size_t size,
			      struct error *err);
void perf_ring_fini(struct perf_ring *ring);

/* Reads what has been written so far. */
void perf_ring_read(struct perf_ring *ring,
		    void (*take)(void *ctx, struct perf_ring *ring,
				 const struct perf_sample *sample),
		    void *ctx);
/* From within take(). The copy starts at the sample's stack pointer. */
void perf_ring_copy_stack(const struct perf_ring *ring, const struct perf_sample *sample,
			  struct bytes *out);
/* Has the kernel write down a loss that it would tell of only with the next sample. */
void perf_ring_flush_losses(const struct perf_ring *ring);
