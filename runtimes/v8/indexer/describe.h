/* Recognises V8 in an ELF file, and reads the constants that it publishes there for debuggers. */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"

enum v8_constant {
	V8_MAJOR,
	V8_MINOR,
	V8_TAGGED_SIZE,
	V8_FUNCTION_SHARED,
	V8_SHARED_NAME,
	V8_SHARED_SCRIPT,
	V8_SHARED_FLAGS,
	V8_SCRIPT_LINE_ENDS,
	V8_SCOPE_FIRST_VARIABLE,
	V8_BYTECODE_DATA,
	V8_CODE_WRAPPER,
	V8_CODE_FLAGS,
	V8_CODE_SIZE,
	V8_CODE_BODY,
	V8_KIND_BASELINE,
	V8_KIND_INTERPRETED,
	V8_DEOPT_LITERALS,
	V8_DEOPT_SHARED,
	V8_DEOPT_INLINING,
	V8_FRAME_WASM,
	V8_TYPE_SHARED,
	V8_TYPE_ODDBALL,
	V8_TYPE_SCRIPT,
	V8_TYPE_SCOPE,
	V8_TYPE_BYTECODE,
	V8_TYPE_CODE,
	V8_TYPE_STREAM,
	V8_TYPE_INTERPRETER_DATA,
	V8_TYPE_FIXED_ARRAY,
	V8_TYPE_BYTE_ARRAY,
	V8_TYPE_TRUSTED_BYTE_ARRAY,
	V8_TYPE_FIRST_UNCOMPILED,
	V8_TYPE_LAST_UNCOMPILED,
	NR_V8_CONSTANTS,
};

/* What the index keeps. Addresses count from the code at code_off, and are 0 if unknown. */
struct v8_file {
	uint16_t constants[NR_V8_CONSTANTS]; /* 0 for those that the file lacks */
	struct index_code builtins;	     /* if the file has a full symbol table */
	int32_t builtins_variable,
		builtins_size_variable;		/* otherwise V8 sets these as it starts */
	int32_t bytecode_sizes, operand_counts; /* two of V8's own tables, and their lengths */
	uint32_t nr_bytecodes, nr_recipe_opcodes;
};

_Static_assert(sizeof(struct v8_file) <= sizeof(((struct index_runtime *)0)->facts), "too big");

bool v8_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		 struct index_runtime *out);
