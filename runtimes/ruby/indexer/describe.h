/* Recognises Ruby in an ELF file, and works out the walker's config as far as the file tells. */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"
#include "runtimes/ruby/bpf/config.h"

enum ruby_fault {
	RUBY_READABLE,
	RUBY_TOO_OLD,
	RUBY_UNKNOWN_LAYOUT,
	RUBY_UNKNOWN_CODE,
};

/* What the index keeps. The config's addresses are the file's own. */
struct ruby_file {
	struct ruby_config config;
	uint64_t code_vaddr; /* of the index's code_off */
	uint32_t fault;
};

_Static_assert(sizeof(struct ruby_file) <= sizeof(((struct index_runtime *)0)->facts), "too big");

bool ruby_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		   struct index_runtime *out);
