/*
 * Names and rows for PLT stubs, which have no symbols and, from lld and mold, no CFI. The
 * stubs are decoded, since each linker and each hardening option lays them out differently.
 */
#pragma once

#include "indexer/elf/elf_symbols.h"
#include "indexer/rows/row_table.h"

void plt_add(const struct elf_file *elf, struct elf_symbols *symbols, struct row_table *table);
