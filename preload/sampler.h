/*
 * Choosing which allocations to report, and knowing them again when they are freed. No lock, no
 * system call, no allocation and no change to errno, so it is safe wherever malloc is.
 */
#pragma once

#include "base/compiler.h"
#include "preload/abi.h"

#pragma GCC visibility push(hidden)

#define EXPORT __attribute__((visibility("default")))
#define likely(cond) __builtin_expect(!!(cond), 1)

#define SAMPLER_BUCKETS 65536

struct sampler_thread {
	uint64_t left; /* an allocation of this size or more is due; 0 in a new thread */
	uint64_t mean; /* of the gap that is being counted down; 0 while no agent listens */
	uint64_t random;
	uint64_t paid_until_ns; /* when the samples so far will have been paid for */
	uint32_t depth;		/* of the allocator's calls that we are inside */
};

extern __thread struct sampler_thread sampler_thread __attribute__((tls_model("initial-exec")));
extern volatile struct library_switches sampler_switches;
/* How many sampled blocks hash to each bucket. */
extern uint8_t sampler_counts[SAMPLER_BUCKETS];
/* Set while an agent samples so densely that every free is reported. */
extern uint8_t sampler_dense;
/* Set if blocks can go back unseen, so that none may be reported as in use. */
extern bool sampler_misses_frees;

/*
 * One to one on 48-bit addresses: the top 16 bits are the bucket, and the rest tell blocks apart.
 */
static inline uint64_t sampler_hash(const void *block)
{
	return (uintptr_t)block * UINT64_C(0x9e3779b97f4b0000);
}

/* Counts @size down. If it returns false, call sampler_decide(). */
static inline bool sampler_skips(size_t size)
{
	if (!likely(size < sampler_thread.left && !sampler_switches.on[0]))
		return false;
	sampler_thread.left -= size;
	return true;
}

static inline bool sampler_may_know(const void *block)
{
	return __atomic_load_n(&sampler_counts[sampler_hash(block) >> 48], __ATOMIC_RELAXED) |
	       __atomic_load_n(&sampler_dense, __ATOMIC_RELAXED);
}

/* Makes the draws of this process unlike those of others with the same addresses. */
void sampler_seed(uint32_t seed);
/* The mean gap that this allocation is sampled under, or 0 if it is not sampled. */
uint64_t sampler_decide(size_t size);
/* Reports @block, unless it is NULL or @mean is 0. Returns @block. */
void *sampler_allocated(void *block, size_t size, uint64_t mean);
/* Call it before the block is really freed. True if it may have been a sampled one. */
bool sampler_release(void *block, enum library_event event);
void sampler_not_moved(void *block);

/*
 * These two bracket a call that allocates. Allocators build their functions on each other, and the
 * calls in between are not sampled. The first returns what the second takes as @mean.
 */
static inline uint64_t sampler_enter(size_t size)
{
	uint64_t mean = sampler_skips(size) ? 0 : sampler_decide(size);

	sampler_thread.depth++;
	return mean;
}

static inline void *sampler_leave(void *block, size_t size, uint64_t mean)
{
	sampler_thread.depth--;
	return likely(!mean) ? block : sampler_allocated(block, size, mean);
}

/* Call it ahead of a resize. If it returns true and the resize fails, call sampler_not_moved(). */
static inline bool sampler_may_move(void *block)
{
	return !likely(!sampler_may_know(block)) && !sampler_thread.depth &&
	       sampler_release(block, LIBRARY_MOVING);
}

#pragma GCC visibility pop
