/*
 * The language runtimes that smolder knows, in one table. Each has a name and the files that give
 * it away. One whose frames can be read also has a walker in BPF, and a module here.
 */
#pragma once

#include "bpf/abi/runtime.h"
#include "indexer/elf/describer.h"
#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"

#define RUNTIME_GO "go"
#define RUNTIME_NATIVE "native"

struct jit_module;
struct symbol;

/* The process that a module is to read. */
struct runtime_target {
	uint64_t code_addr;   /* where it has the code_off of the interpreter's file */
	const char *exe_path; /* NULL if that is unknown */
};

struct runtime_module {
	enum runtime_walker walker;
	/* In the indexer's sandbox. True, with @out filled in, if @elf holds the interpreter. */
	bool (*describe)(const struct elf_file *elf, const struct elf_symbols *symbols,
			 struct index_runtime *out);
	/*
	 * Makes the walker's config, or says why no frames can be read. @file is not to be trusted.
	 */
	int (*configure)(const struct index_runtime *file, const struct runtime_target *target,
			 __u64 config[RUNTIME_CONFIG_WORDS], struct error *err);
	/* The line of a call at @position, or 0. */
	uint32_t (*line_at)(const struct symbol *symbol, int32_t position);
	/* The rest may be left out. The name to show, which the caller frees; NULL for its own. */
	char *(*full_name)(const struct symbol *symbol);
	/* Whether the runtime made up @symbol, and leaves it out of its own tracebacks. */
	bool (*is_hidden)(const struct symbol *symbol);
	/* Prefixes of the native functions that only carry out instructions, and are not shown. */
	const char *handlers[6];
	/* A function that gives away a library whose coroutines begin in the middle of a stack. */
	const char *coroutine_library;
	/*
	 * A frame of the loop with at most this many between it and the last may be of the same
	 * run.
	 */
	unsigned int run_resumes_within;
};

struct runtime {
	const char *name;
	const char *files[4]; /* patterns for the base name of its program or its library */
	const char *perf_map; /* how to have it name its generated code, or NULL */
	const struct runtime_module *module; /* for frames on a stack of its own; or NULL */
	const struct jit_module *jit;	     /* for frames on the machine stack; or NULL */
};

/* These three return NULL if there is none. */
const struct runtime *runtime_of_path(const char *path);
const struct runtime *runtime_of_walker(uint32_t walker);
const struct runtime *runtime_of_index(const struct index *index); /* accepts NULL */
/* The runtime with a jit module that the file holds, or NULL. Accepts NULL. */
const struct runtime *runtime_of_jit_index(const struct index *index);

index_describer runtime_describe;
