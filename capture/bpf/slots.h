/*
 * The writer's side of the tables that BPF keeps for each process. A process is in one of the
 * TABLE_WAYS slots that its pid picks. Each slot starts with a struct slot_head, and is written
 * between seqlock_begin() and seqlock_end(). bpf/common/slots.bpf.h is the reader's side.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/abi/shared.h"

struct slots {
	void *first;
	size_t slot_size;
	uint32_t nr_sets;
};

/* The slot that has @key, or NULL. */
void *slots_find(const struct slots *slots, const struct process_key *key);
/*
 * The slot that has @key, else a free one, else one to overwrite. Nothing tells when a family of
 * processes has died out, so its slot goes first. A family displaces no process: it gets NULL.
 */
void *slots_claim(const struct slots *slots, const struct process_key *key);
