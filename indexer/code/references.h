/*
 * What the start of a function refers to. A stripped runtime still exports small accessors, and
 * their instructions give away its hidden variables, functions and offsets.
 */
#pragma once

#include "indexer/elf/elf_file.h"

#define MAX_REFERENCES 96

enum reference_kind {
	REFERENCE_ADDRESS,  /* of something in the file */
	REFERENCE_FIELD,    /* an offset from a register other than the stack's or the frame's */
	REFERENCE_THREAD,   /* an offset from the thread pointer, which may be 0 */
	REFERENCE_SHIFT,    /* the lowest bit that a shift to the right keeps */
	REFERENCE_CONSTANT, /* that is moved into a register; not noted on arm64 */
	REFERENCE_CALL,	    /* the address that is called */
	REFERENCE_JUMP,	    /* the same for a jump that is always taken */
	REFERENCE_RETURN,
};

struct reference {
	enum reference_kind kind;
	uint64_t value;
};

struct references {
	size_t len;
	struct reference items[MAX_REFERENCES];
};

/* In the order of the instructions in the @size bytes at @vaddr, as many as fit. */
void references_read(const struct elf_file *elf, uint64_t vaddr, uint64_t size,
		     struct references *out);

static inline void references_add(struct references *references, enum reference_kind kind,
				  uint64_t value)
{
	if (references->len < MAX_REFERENCES)
		references->items[references->len++] = (struct reference){ kind, value };
}

#define references_for_each(it, references)                    \
	for (const struct reference *it = (references)->items; \
	     it < (references)->items + (references)->len; it++)
