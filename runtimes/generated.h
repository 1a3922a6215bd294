/*
 * The names of one stack's generated frames: those that a JIT runtime keeps on the machine stack.
 * A frame's name lists the calls that were inlined into it. Equal names are shared.
 */
#pragma once

#include "objfile/index/index.h"

#define CODE_NAME_MAX_LINES 64

struct objfile;
struct runtime;

/* Where a name's line is yet to be looked up: see assemblies.h. */
struct code_source {
	struct objfile *file; /* or NULL. A shared name has a reference. */
	uint32_t method, offset;
};

/* Counted references. */
struct code_name {
	uint64_t id; /* a hash of the lines */
	uint32_t refs, size;
	uint32_t nr_lines;
	struct code_source source;
	struct index_frame lines[]; /* innermost first; their text follows them */
};

struct generated_name {
	struct code_name *name; /* NULL if it could not be read */
	uint64_t frame;		/* which of the user frames */
};

struct generated {
	const struct runtime *runtime;
	size_t len;
	struct generated_name names[]; /* leaf first */
};

/* Any thread may make one. Only the loop may share it, or drop a reference to a shared one. */
MUST_CHECK struct code_name *code_name_new(const struct index_frame *lines, size_t nr_lines);
/* Takes over a new @name, and returns a reference to the one that all equal names share. */
MUST_CHECK struct code_name *code_name_share(struct code_name *name);
struct code_name *code_name_ref(struct code_name *name); /* returns @name; accepts NULL */
void code_name_unref(struct code_name *name);		 /* accepts NULL */
size_t code_names_bytes(void);				 /* of all that are shared */

/* A copy with only the first @nr_frames user frames' names. NULL for none; accepts NULL. */
MUST_CHECK struct generated *generated_below(const struct generated *generated, size_t nr_frames);
void generated_free(struct generated *generated);			   /* accepts NULL */
uint64_t generated_hash(const struct generated *generated, uint64_t seed); /* accepts NULL */
