/* The part of reading a PLT that each architecture does for itself. */
#pragma once

#include "indexer/rows/plt.h"

struct plt {
	const struct elf_file *elf;
	struct elf_symbols *symbols;
	struct row_table *table;
	struct map name_by_slot;
	struct reader lazy_relocations;
};

void plt_stubs_add(struct plt *plt, struct elf_code section);
/* Accepts a NULL @name. */
void plt_name_stub(struct plt *plt, const char *name, uint32_t file_off, uint32_t size);
