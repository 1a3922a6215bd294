/* Reads the functions, inlined calls and lines of every DWARF unit into a source table. */
#pragma once

#include "indexer/dwarf/image.h"
#include "indexer/dwarf/source_table.h"

/*
 * @elf holds the code. @shared is the file that dwz moved common entries to, or all zeroes. A
 * damaged unit costs only itself: this fails if no unit could be read.
 */
MUST_CHECK int dwarf_units_read(const struct elf_file *elf, const struct dwarf_image *image,
				const struct dwarf_image *shared, struct source_table *table,
				struct error *err);
