/* Recognises Perl in an ELF file, and works out the walker's config as far as the file tells. */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"
#include "runtimes/perl/bpf/config.h"

enum perl_fault {
	PERL_READABLE,
	PERL_TOO_OLD,
	PERL_UNKNOWN_LAYOUT,
};

/* What the index keeps. The config's addresses are the file's own. */
struct perl_file {
	struct perl_config config;
	uint64_t code_vaddr; /* of the index's code_off */
	uint32_t fault;
};

_Static_assert(sizeof(struct perl_file) <= sizeof(((struct index_runtime *)0)->facts), "too big");

bool perl_describe(const struct elf_file *elf, const struct elf_symbols *symbols,
		   struct index_runtime *out);
