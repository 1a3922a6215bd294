/* Rows for code that has no unwind table, inferred from its instructions. See docs/stacks.md. */
#pragma once

#include "objfile/elf_symbols.h"
#include "objfile/row_table.h"

/* Fills the gaps that the other layers of @table have left, so it comes after them all. */
void inference_add_rows(const struct elf_file *elf, const struct elf_symbols *symbols,
			struct row_table *table);
