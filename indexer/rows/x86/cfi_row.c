#include "indexer/rows/cfi_row.h"

/* Compilers describe each instruction here. */
void cfi_row_add(const struct elf_file *elf, struct row_table *table, enum row_layer layer,
		 uint32_t file_off, uint32_t size, const struct unwind_rule *rule)
{
	row_table_add(table, layer, file_off, size, rule);
}
