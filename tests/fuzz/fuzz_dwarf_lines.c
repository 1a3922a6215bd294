/* A line program of .debug_line, and the table that is built from it. */
#include "indexer/dwarf/lines.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = fuzz_file("", 0);
	AUTO(free) struct index_writer *writer = index_writer_new(fd, 1 << 20);
	AUTO(source_table) struct source_table *table = source_table_new(writer);
	struct elf_code code = { .vaddr = 0, .size = UINT32_MAX };
	const struct elf_file elf = { .code = { &code, 1 } };
	struct reader bytes = reader_of(data, size);
	struct dwarf_lines lines = { { bytes, bytes, bytes }, &elf, table, "/unit" };

	dwarf_lines_read(&lines, 0);
	for (uint64_t file = 0; file < 8; file++)
		dwarf_lines_file(&lines, file);
	source_table_finish(table);
	dwarf_lines_fini(&lines);
}

void fuzz_seeds(void)
{
	for (int version = 3; version <= 5; version++) {
		char command[256];

		snprintf(
			command, sizeof(command),
			"cc -O1 -gdwarf-%d -D_GNU_SOURCE tests/system/programs/inlined.c -o \"$SEED.o\" && "
			"objcopy --dump-section .debug_line=\"$SEED\" \"$SEED.o\" && rm \"$SEED.o\"",
			version);
		fuzz_seed_shell(command);
	}
}
