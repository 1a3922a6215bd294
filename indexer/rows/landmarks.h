/* The code at which a stack ends or changes, recognised without the help of CFI. */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "indexer/rows/row_table.h"

/* Where a process starts in this file, or 0. Most libraries' e_entry is just their first code. */
uint64_t landmarks_entry(const struct elf_file *elf);
/* Marks the entry code as a root, and signal return trampolines as such. */
void landmarks_add(const struct elf_file *elf, struct elf_symbols *symbols,
		   struct row_table *table);
