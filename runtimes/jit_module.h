/*
 * What a runtime provides if its frames lie on the machine stack. Apart from describe(), these run
 * on a worker, one call at a time for each process, and trust nothing that they read.
 */
#pragma once

#include "base/arena.h"
#include "bpf/abi/code.h"
#include "indexer/elf/elf_symbols.h"
#include "process/read/target_reader.h"
#include "runtimes/assemblies.h"

/* What attaching to a process finds out. */
struct jit_target {
	__u64 config[CODE_CONFIG_WORDS]; /* the walker's */
	struct index_code code_in_file;	 /* generated code that the runtime's file holds, if any */
	void *state;			 /* the module's own */
};

/* A frame's calls, innermost first. Their text is in the arena. */
struct jit_lines {
	struct index_frame items[CODE_NAME_MAX_LINES];
	size_t len;
	struct arena arena;
	struct assemblies *assemblies; /* the process's */
	struct il_place place; /* of a single call, if its line is to come from an assembly */
};

enum jit_verdict {
	JIT_NAMED,
	JIT_GONE,	 /* the code has been freed or moved, or cannot be read */
	JIT_NOT_A_FRAME, /* the code is there, and no frame can be at that place in it */
};

struct jit_module {
	enum code_walker walker;
	bool has_code_in_file;
	bool names_move; /* a collector moves what they are read from, unseen by any check value */
	bool has_code_in_images;   /* files of its own format, which it maps */
	bool reuses_frame_pointer; /* so a walk by frame pointers can skip frames unnoticed */
	const char *collector; /* the name for frames in the first function of index_runtime.loop */
	/* In the indexer's sandbox. True, with @out filled in, if @elf holds the runtime. */
	bool (*describe)(const struct elf_file *elf, const struct elf_symbols *symbols,
			 struct index_runtime *out);
	/* @code_addr is where @file's code_off is mapped. -EAGAIN while the runtime is starting. */
	int (*attach)(const struct index_runtime *file, uint64_t code_addr, struct target_reader *r,
		      struct jit_target *out, struct error *err);
	void (*detach)(void *state);
	/* Adds to the empty @out. */
	enum jit_verdict (*name)(void *state, struct target_reader *r,
				 const struct code_frame *frame, uint64_t pc,
				 struct jit_lines *out);
	/* Whether the frame's check value still holds. It is asked again after name(). */
	bool (*is_current)(void *state, struct target_reader *r, const struct code_frame *frame,
			   uint64_t pc);
};

/*
 * Copies the text. When the list is full, the new call replaces the last, so the outermost stays.
 */
static inline void jit_lines_add(struct jit_lines *lines, const char *name, const char *file,
				 uint32_t line, uint32_t start_line)
{
	lines->len = MIN(lines->len, CODE_NAME_MAX_LINES - 1);
	lines->items[lines->len++] =
		(struct index_frame){ arena_dup(&lines->arena, name, strlen(name)),
				      arena_dup(&lines->arena, file, strlen(file)), line,
				      start_line };
}
