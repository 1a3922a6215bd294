/*
 * CoreCLR, the runtime of .NET 8 to 10. Its layouts come from a table, which is checked against the
 * live process. Its walker is runtimes/dotnet/bpf/walker.bpf.h.
 */
#pragma once

#include "runtimes/dotnet/bpf/config.h"
#include "runtimes/jit_module.h"

extern const struct jit_module dotnet_module;

/* The module's state for one process. */
struct dotnet {
	struct dotnet_config config;
	uint32_t release;
	uint16_t r2r_methods; /* in a ReadyToRunInfo: the buckets of its map from code to methods */
};

/* An assembly's PE image in the process. */
struct dotnet_image {
	uint64_t base; /* 0 if the assembly was made in memory */
	bool is_mapped;
};

struct dotnet_image dotnet_image_of(const struct dotnet *dotnet, struct target_reader *r,
				    uint64_t module);
enum jit_verdict dotnet_name(void *state, struct target_reader *r, const struct code_frame *frame,
			     uint64_t pc, struct jit_lines *out);
bool dotnet_is_current(void *state, struct target_reader *r, const struct code_frame *frame,
		       uint64_t pc);
