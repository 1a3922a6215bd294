/* The names, files, lines and inlined calls of Go code, for an index. */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "runtimes/go/indexer/pclntab.h"

void go_names_add_symbols(const struct elf_file *elf, const struct go_pclntab *go,
			  struct elf_symbols *symbols);
/* Writes INDEX_SOURCE and INDEX_SOURCE_BLOCKS. */
void go_names_write_source(const struct elf_file *elf, const struct go_pclntab *go,
			   struct index_writer *writer);
