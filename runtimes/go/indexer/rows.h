/* Unwind rows for Go code, from its tables of stack offsets and a look at its prologues. */
#pragma once

#include "indexer/rows/row_table.h"
#include "runtimes/go/indexer/pclntab.h"

void go_rows_add(const struct elf_file *elf, const struct go_pclntab *go, struct row_table *table);
