/* Finishing a walk in user space, over a copy of the stack. Makes no system call. */
#pragma once

#include "base/compiler.h"
#include "bpf/abi/runtime.h"

/* Pages that could not be read are zeroes. */
struct stack_copy {
	uint64_t addr;
	const uint8_t *data;
	size_t len;
	const struct page_record *others; /* pages of other stacks that the walk may lead to */
	size_t nr_others;
};

enum unwind_code {
	UNWIND_CODE_FOUND,
	UNWIND_CODE_NONE,      /* nothing executable is there */
	UNWIND_CODE_GENERATED, /* a runtime's walker steps it */
	UNWIND_CODE_LATER,     /* its index is on the way */
};

/* The rows for one address. */
struct unwind_rows {
	const struct rows_header *table; /* of its granule; NULL if there is none */
	size_t size;
	uint64_t file_off;
	bool is_in_no_file;
};

struct unwind_walk {
	struct cursor cursor;
	struct stack_copy stack;
	enum unwind_code (*find)(void *ctx, uint64_t addr, struct unwind_rows *rows);
	void *ctx;
	uint64_t *frames; /* room for MAX_USER_FRAMES */
	size_t nr_frames;
	bool is_32_bit;
	struct runtime_stack *calls; /* an interpreter's, whose anchors it places; or NULL */
};

/*
 * Adds frames from the cursor outwards and says how the stack ends. STACK_NO_INDEX means that it
 * stopped ahead of the cursor's frame, and can go on from there. STACK_COPIED means the same, of a
 * frame in generated code.
 */
enum stack_end unwind_run(struct unwind_walk *walk);
/* A damaged table gives UNWIND_UNSUPPORTED. */
struct unwind_rule unwind_find_rule(const struct unwind_rows *rows);
