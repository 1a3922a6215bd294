/*
 * HotSpot, from JDK 8 on. Every offset comes from the running VM's own tables. Its walker is
 * runtimes/hotspot/bpf/walker.bpf.h.
 */
#pragma once

#include "runtimes/hotspot/bpf/config.h"
#include "runtimes/hotspot/structs.h"
#include "runtimes/jit_module.h"

extern const struct jit_module hotspot_module;

/* The module's state for one process. */
struct hotspot {
	struct vm_structs vm;
	uint64_t symbol_mask;
	bool skips_zero; /* from JDK 20, its compressed numbers have no zero byte */
};

enum jit_verdict hotspot_name(void *state, struct target_reader *r, const struct code_frame *frame,
			      uint64_t pc, struct jit_lines *out);
bool hotspot_is_current(void *state, struct target_reader *r, const struct code_frame *frame,
			uint64_t pc);
