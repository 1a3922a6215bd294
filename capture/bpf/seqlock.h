/* The writer's side of a sequence lock. BPF discards what it read while the count was odd. */
#pragma once

#include <stdint.h>

static inline void seqlock_begin(uint32_t *seq)
{
	__atomic_fetch_add(seq, 1, __ATOMIC_SEQ_CST);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static inline void seqlock_end(uint32_t *seq)
{
	__atomic_fetch_add(seq, 1, __ATOMIC_SEQ_CST);
}
