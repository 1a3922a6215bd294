/*
 * What the profiler needs from one ELF file, keyed by file offset: its unwind rows, its
 * function names, and its lines and inlined calls. An index is a read-only mapping, and every
 * pointer that it hands out lives as long as it does. No bytes in it can make a lookup read out of
 * bounds.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "bpf/abi/rows.h"

struct index;

struct index_frame {
	const char *name;    /* as the file spells it: mangled, and maybe not UTF-8 */
	const char *file;    /* "" if unknown */
	uint32_t line;	     /* 0 if unknown */
	uint32_t start_line; /* where the function is declared; 0 if unknown */
};

enum go_runtime_flag {
	GO_RUNTIME_READABLE = 1 << 0, /* its heap records were found, and their layout is known */
	GO_RUNTIME_SAMPLING_OFF = 1 << 1, /* by the linker */
	GO_RUNTIME_SHORT_COUNTS = 1 << 2, /* its records count objects, and not bytes */
};

struct index_go_runtime {
	/* How far runtime.mbuckets and runtime.MemProfileRate are, in memory, from some code. */
	uint64_t buckets_from_code, rate_from_code;
	uint32_t code_off;
	uint16_t release; /* the N of Go 1.N, or 0 if unknown */
	uint16_t flags;
};

struct index_code {
	uint32_t file_off, size;
};

/* An interpreter, as its module in runtimes/ described it. */
struct index_runtime {
	uint32_t walker;
	uint32_t code_off; /* some code, from which the module counts addresses */
	/* The parts of the function that runs interpreted calls. One with no symbol has size 0. */
	struct index_code loop[2];
	struct index_code start; /* if there is one, the function that runs the main program */
	uint64_t facts[16];	 /* the module's own */
};

/* Where the file's code keeps a thread's labels; see bpf/abi/labels.h. */
struct index_labels {
	uint64_t tls_at; /* an address is counted from the code at code_off */
	uint32_t code_off, tls_model;
	uint16_t go_curg, go_labels;
	uint32_t reserved;
};

/* Maps the index in @fd, which is borrowed for the call. Checks its layout in constant time. */
MUST_CHECK int index_open(int fd, struct index **out, struct error *err);
/* Checks the layout and the checksum of the index in @fd. Reads all of it. */
MUST_CHECK int index_verify(int fd, struct error *err);
void index_free(struct index *index); /* accepts NULL */
DEFINE_AUTO(index)

/* Takes @lines, a second index that holds what was read from the file's DWARF. Call it once. */
void index_attach_lines(struct index *index, struct index *lines);
/* Whether index_frames() gives files, lines and inlined calls. */
bool index_has_lines(const struct index *index);

/* NULL unless the file holds Go's runtime. */
const struct index_go_runtime *index_go_runtime(const struct index *index);
/* NULL unless the file holds an interpreter. */
const struct index_runtime *index_runtime(const struct index *index);
/* NULL unless the file keeps labels. */
const struct index_labels *index_labels(const struct index *index);

/* Lower-case hex, or "". */
const char *index_build_id(const struct index *index);

/* The granules from *@first up to, but not including, *@end hold all of the file's code. */
void index_granules(const struct index *index, uint32_t *first, uint32_t *end);
/*
 * The table for the code at file offset @granule << GRANULE_SHIFT, or NULL if it has none. It is
 * aligned to ROWS_ALIGN, and its counts agree with *@size, which includes the padding. Whoever
 * reads it must still bound each ROW_RULE() by nr_rules, and the fields of each rule.
 */
const struct rows_header *index_rows(const struct index *index, uint32_t granule, size_t *size);

/* Writes at most @max frames, innermost first, and returns how many: 0 if no symbol covers it. */
size_t index_frames(const struct index *index, uint64_t file_off, struct index_frame *out,
		    size_t max);
#define INDEX_NO_IL_OFFSET UINT32_MAX
/* Sets the file and line of an IL instruction in a .NET assembly, as far as they are known. */
void index_il_line(const struct index *index, uint32_t method, uint32_t offset,
		   struct index_frame *frame);
/* Where the function at @file_off starts, by the unwind tables. Only for code with no symbol. */
bool index_unnamed_start(const struct index *index, uint64_t file_off, uint32_t *start);
/*
 * Finds a function that the file defines, by the exact name of any alias. A global in its current
 * version wins over others of that name. IFUNC resolvers and PLT stubs are never found.
 */
bool index_find_function(const struct index *index, const char *name, uint64_t *file_off);
