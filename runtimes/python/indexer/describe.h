/* Recognises CPython in an ELF file, and works out the walker's config as far as the file tells. */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"
#include "runtimes/python/indexer/layouts.h"

enum python_fault {
	PYTHON_READABLE,
	PYTHON_TOO_OLD,
	PYTHON_UNKNOWN_TABLE,
	PYTHON_NO_SYMBOLS,
};

/* What the index keeps. The config's addresses count from the start of the loop's function. */
struct python_file {
	struct python_config config;
	uint32_t fault;
};

_Static_assert(sizeof(struct python_file) <= sizeof(((struct index_runtime *)0)->facts), "too big");

bool python_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		     struct index_runtime *out);
