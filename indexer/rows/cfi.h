/* Turns .eh_frame and .debug_frame into rows. A damaged entry costs only its own function. */
#pragma once

#include "indexer/rows/row_table.h"

/* The function at @root_vaddr, unless that is 0, is a root whatever its CFI says. */
void cfi_add_rows(const struct elf_file *elf, uint64_t root_vaddr, struct row_table *table);
