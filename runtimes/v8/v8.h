/* V8 from 10.2 on, as Node 18 and later have it. Its walker is runtimes/v8/bpf/walker.bpf.h. */
#pragma once

#include "runtimes/jit_module.h"
#include "runtimes/v8/lines.h"

extern const struct jit_module v8_module;

/* The module's state for one process. */
struct v8 {
	struct v8_file file; /* with the constants that it lacks filled in */
	struct v8_config config;
	uint64_t bytecode_sizes, operand_counts; /* the addresses of V8's tables, or 0 */
	/* Offsets of fields that V8 does not publish. */
	uint8_t code_positions, bytecode_positions;
	struct v8_lines lines;
};

enum jit_verdict v8_name(void *state, struct target_reader *r, const struct code_frame *frame,
			 uint64_t pc, struct jit_lines *out);
bool v8_is_current(void *state, struct target_reader *r, const struct code_frame *frame,
		   uint64_t pc);
