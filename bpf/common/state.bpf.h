/* The settings, maps and scratch space that all programs share. User space sizes every map. */
#pragma once

#include "bpf/abi/code.h"
#include "bpf/abi/labels.h"
#include "bpf/abi/runtime.h"
#include "bpf/common/kernel.bpf.h"

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))

#define ARRAY_MAP(name, value_type, flags)        \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(map_flags, flags);         \
		__uint(max_entries, 1);           \
		__type(key, __u32);               \
		__type(value, value_type);        \
	} name SEC(".maps")

#define HASH_MAP(name, key_type, value_type)     \
	struct {                                 \
		__uint(type, BPF_MAP_TYPE_HASH); \
		__uint(max_entries, 1);          \
		__type(key, key_type);           \
		__type(value, value_type);       \
	} name SEC(".maps")

const volatile __u32 nr_cpus = 1;
const volatile __u32 nr_probe_scratch = 1;
const volatile __u64 ring_size = 4096;

/* The walk reads the stack in aligned blocks, and keeps the last two. */
#define STACK_BLOCK 1024
#define NO_BLOCK 1

/*
 * Working space for one sample. Each CPU's clock has its own. A probe can be preempted by another
 * on the same CPU, so probes claim theirs from a pool that follows the CPUs' slots.
 */
struct scratch {
	__u64 busy;
	__u64 block_addr[2];
	__u64 copy_addr, copy_end;
	__u32 copy_pages;
	__u32 copy_past_holes;
	__u32 table; /* the process's slot */
	__u32 reserved;
	struct unwind_rule rule;
	struct cursor cursor;
	/* The record. The room after the frames takes a cursor. */
	struct trace_head head;
	__u64 frames[MAX_KERNEL_FRAMES + MAX_USER_FRAMES + sizeof(struct cursor) / 8 + 1];
	__u64 blocks[2][STACK_BLOCK / 8];
	struct runtime_walk runtime;
	struct code_walk code;
	struct label_places label_places;
	__u64 label_hash;
	struct label_record labels;
};

ARRAY_MAP(scratch_space, struct scratch, 0);
ARRAY_MAP(cpu_states, struct cpu_state, BPF_F_MMAPABLE);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} records SEC(".maps");

static __always_inline __u64 ring_used(void)
{
	return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
}

static __always_inline void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

/* 0 if it cannot be read. */
static __always_inline __u64 user_word(__u64 addr)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)addr);
	return word;
}

static __always_inline void counter_add(enum bpf_counter counter, __u64 amount)
{
	struct cpu_state *cpu = array_at(&cpu_states, bpf_get_smp_processor_id());

	if (cpu)
		__sync_fetch_and_add(&cpu->counters[counter], amount);
}

/* Where the next frame goes. The check is for the verifier. */
static __always_inline __u64 *next_frame(struct scratch *s)
{
	__u64 nth = (__u64)s->head.nr_kernel + s->head.nr_user;

	barrier_var(nth);
	if (nth > MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
		nth = 0;
	/* Or clang computes the address before the check, and the verifier loses the bound. */
	barrier_var(nth);
	return &s->frames[nth];
}

static __always_inline void push_frame(struct scratch *s, __u64 addr)
{
	*next_frame(s) = addr;
	s->head.nr_user++;
	s->head.hash = mix(s->head.hash, addr);
}

/* A block lies within one page, so it is readable whole or not at all. */
static __always_inline bool read_stack_block(struct scratch *s, __u64 block)
{
	__u64 way = block / STACK_BLOCK % 2;
	bool failed = bpf_probe_read_user(s->blocks[way], STACK_BLOCK, (void *)block);

	s->block_addr[way] = failed ? NO_BLOCK : block;
	return !failed;
}

static long try_scratch(__u32 nth, __u32 *claimed)
{
	__u32 slot = nr_cpus + (bpf_get_smp_processor_id() * 2 + nth) % nr_probe_scratch;
	struct scratch *s = array_at(&scratch_space, slot);

	if (!s || __sync_val_compare_and_swap(&s->busy, 0, 1) != 0)
		return 0;
	s->head.scratch = slot;
	*claimed = slot;
	return 1;
}

/* NULL, and a counted loss, if every slot is taken. */
static __always_inline struct scratch *scratch_claim(void)
{
	__u32 slot = ~0u;

	bpf_loop(nr_probe_scratch, try_scratch, &slot, 0);

	struct scratch *s = array_at(&scratch_space, slot);

	if (!s)
		counter_add(BPF_LOST_NO_SCRATCH, 1);
	return s;
}

static __always_inline void scratch_release(struct scratch *s)
{
	__sync_lock_test_and_set(&s->busy, 0);
}
