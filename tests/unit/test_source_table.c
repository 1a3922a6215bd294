#include <sys/mman.h>

#include "indexer/dwarf/source_table.h"
#include "indexer/elf/elf_symbols.h"
#include "objfile/index/index.h"
#include "tests/unit/check.h"

#define CODE_SIZE 4096
#define NR_SCOPES 200

struct draft {
	struct index_writer *writer;
	struct source_table *table;
};

static struct draft begin(void)
{
	struct index_writer *writer =
		index_writer_new(memfd_create("index", MFD_CLOEXEC), INDEX_MAX_BYTES);

	elf_symbols_write(&(struct elf_symbols){ 0 }, writer);
	return (struct draft){ writer, source_table_new(writer) };
}

static struct index *finish(struct draft draft)
{
	struct index *index = NULL;
	struct error err;

	source_table_finish(draft.table);
	CHECK_EQ(index_writer_finish(draft.writer, &err), 0);
	CHECK_EQ(index_open(draft.writer->fd, &index, &err), 0);
	source_table_free(draft.table);
	close(draft.writer->fd);
	free(draft.writer);
	return index;
}

static uint32_t add(struct source_table *table, uint32_t parent, const char *name, uint32_t line,
		    uint32_t file_off, uint32_t size)
{
	uint32_t scope = source_table_scope(
		table, (struct source_scope){ parent, source_table_string(table, name),
					      source_table_string(table, "caller.c"), line });

	source_table_cover(table, scope, file_off, size);
	return scope;
}

TEST(source_table_keeps_the_function_when_there_are_too_many_frames)
{
	struct draft draft = begin();
	struct source_table *table = draft.table;
	struct index_frame frames[2];

	add(table, add(table, add(table, 0, "function", 0, 100, 50), "outer", 7, 110, 20), "inner",
	    8, 115, 5);
	source_table_line(table, 100, 50, source_table_string(table, "inner.h"), 9);

	AUTO(index) struct index *index = finish(draft);

	CHECK_EQ(index_frames(index, 115, frames, 2), 2);
	CHECK_STR(frames[0].name, "inner");
	CHECK_STR(frames[0].file, "inner.h");
	CHECK_EQ(frames[0].line, 9);
	CHECK_STR(frames[1].name, "function");
	CHECK_STR(frames[1].file, "caller.c");
	CHECK_EQ(frames[1].line, 7);
	CHECK_EQ(index_frames(index, 99, frames, 2) + index_frames(index, 150, frames, 2), 0);
}

TEST(source_table_prefers_the_first_unit_that_describes_a_function)
{
	struct draft draft = begin();
	struct index_frame frame;

	add(draft.table, 0, "damaged", 0, 100, 50);
	source_table_discard(draft.table);
	add(draft.table, 0, "first", 0, 100, 50);
	source_table_flush(draft.table);
	add(draft.table, 0, "copy", 0, 100, 50);

	AUTO(index) struct index *index = finish(draft);

	CHECK_EQ(index_frames(index, 149, &frame, 1), 1);
	CHECK_STR(frame.name, "first");
}

TEST(source_table_agrees_with_a_byte_by_byte_model)
{
	for (int round = 0; round < 20; round++) {
		struct draft draft = begin();
		uint32_t ids[NR_SCOPES + 1] = { 0 }, parents[NR_SCOPES + 1] = { 0 };
		uint32_t scope_at[CODE_SIZE] = { 0 }, line_at[CODE_SIZE] = { 0 };
		char name[16];

		for (uint32_t n = 1; n <= NR_SCOPES; n++) {
			uint32_t size = check_random() % 100,
				 at = check_random() % (CODE_SIZE - size);

			parents[n] = check_random() % n;
			snprintf(name, sizeof(name), "%u", n);
			ids[n] = add(draft.table, ids[parents[n]], name, n, at, size);
			while (size--)
				scope_at[at++] = n;
		}
		for (uint32_t end = CODE_SIZE, size; end > 8; end -= size + check_random() % 2) {
			uint32_t line = check_random() % 2 ? (uint32_t)check_random() : 1;

			size = 1 + check_random() % 7;
			source_table_line(draft.table, end - size, size, 0, line);
			for (uint32_t at = end - size; at < end; at++)
				line_at[at] = line;
		}

		AUTO(index) struct index *index = finish(draft);

		for (uint32_t at = 0; at < CODE_SIZE; at++) {
			struct index_frame frames[NR_SCOPES];
			size_t count = index_frames(index, at, frames, NR_SCOPES), depth = 0;

			for (uint32_t n = scope_at[at], line = line_at[at]; n;
			     line = n, n = parents[n]) {
				CHECK(depth < count);
				CHECK_EQ(strtol(frames[depth].name, NULL, 10), n);
				CHECK_EQ(frames[depth++].line, line);
			}
			CHECK_EQ(count, depth);
		}
	}
}
