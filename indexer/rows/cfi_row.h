/* The last word on a row from CFI, which belongs to the architecture. */
#pragma once

#include "indexer/rows/row_table.h"

/* As row_table_add(), but mends the rule where the instructions show it to be out of date. */
void cfi_row_add(const struct elf_file *elf, struct row_table *table, enum row_layer layer,
		 uint32_t file_off, uint32_t size, const struct unwind_rule *rule);
