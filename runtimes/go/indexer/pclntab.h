/*
 * The table by which Go's runtime names and walks its own code, and which stripping leaves in. This
 * reads the layouts of Go 1.18 and of 1.20 on. All that it returns is borrowed from the file.
 */
#pragma once

#include "indexer/elf/elf_file.h"

enum go_func_flag {
	GO_FUNC_TOP_FRAME = 1 << 0,
	GO_FUNC_WRITES_SP = 1 << 1, /* in ways that its table of stack offsets does not show */
};

struct go_pclntab {
	struct reader names, units, files, values, funcs;
	struct reader func_data; /* inline trees; empty if they cannot be found */
	uint64_t text_vaddr;
	uint64_t module_vaddr; /* of runtime.firstmoduledata, or 0 */
	uint32_t nr_funcs;
	bool since_1_20;
};

struct go_func {
	const char *name;
	uint64_t vaddr;
	uint32_t max_size; /* up to the next function, so with padding */
	uint32_t flags;	   /* enum go_func_flag */
	uint32_t unit;
	uint32_t start_line; /* 0 before Go 1.20 */
	/* Tables for go_values_of(); 0 for none. */
	uint32_t sp_offsets, files, lines, inline_indexes;
	struct reader inline_tree;
};

struct go_inlined_call {
	const char *name;
	uint32_t start_line;
	/* An offset in the function whose file, line and inline index are the call's. */
	uint32_t site;
};

/* A cursor over a table that gives a value to each range of a function's bytes. */
struct go_values {
	uint32_t start, end; /* from the function's entry */
	int32_t value;
	uint32_t limit;
	struct reader rest;
};

/* False if @elf has no such table. */
bool go_pclntab_find(const struct elf_file *elf, struct go_pclntab *table);
/* Functions are in order of address. False if this one's record is damaged. */
bool go_pclntab_func(const struct go_pclntab *table, uint32_t nth, struct go_func *func);
/* The path for a value of @func's table of files, or "". */
const char *go_pclntab_file(const struct go_pclntab *table, const struct go_func *func,
			    int32_t number);
bool go_pclntab_inlined_call(const struct go_pclntab *table, const struct go_func *func,
			     uint32_t index, struct go_inlined_call *call);

/* Starts ahead of the first range. */
struct go_values go_values_of(const struct go_pclntab *table, const struct go_func *func,
			      uint32_t which);
/* Moves to the next range, which is never empty. False at the end. */
bool go_values_next(struct go_values *values);
