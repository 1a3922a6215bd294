/*
 * Runs a unit's line program, of DWARF 2 to 5. libdw's reader merges all sequences by address, so
 * those of discarded functions, which the linker moves to address 0, mix with real code. It also
 * keeps every row in memory.
 */
#pragma once

#include "indexer/dwarf/source_table.h"
#include "indexer/elf/elf_file.h"

struct dwarf_line_sections {
	struct reader line, line_str, str;
};

struct dwarf_path {
	const char *name;
	uint64_t dir;
	uint32_t id; /* in the source table, once it has been used */
};

/* The caller sets the first four, and may read one unit after another. */
struct dwarf_lines {
	struct dwarf_line_sections sections;
	const struct elf_file *elf; /* the file that holds the code */
	struct source_table *table;
	const char *unit_dir; /* DW_AT_comp_dir, or NULL */

	VEC(struct dwarf_path) dirs, files;
};

/* Adds the rows of the program at @offset to the table. False if it is damaged. */
bool dwarf_lines_read(struct dwarf_lines *lines, uint64_t offset);
/* The table's id for the path of a file of the last program read, or 0. */
uint32_t dwarf_lines_file(struct dwarf_lines *lines, uint64_t number);
void dwarf_lines_fini(struct dwarf_lines *lines);

/* Linkers move what they discard to address 0, or to 1 where 0 would end a list. */
static inline bool dwarf_is_discarded(uint64_t vaddr)
{
	return vaddr <= 1;
}
