#include "indexer/dwarf/source_table.h"

#include "base/alloc.h"
#include "base/map.h"
#include "base/vec.h"

#define MAX_STRING_LEN 16384
#define MAX_LEB128 5 /* bytes, for 32 bits */

struct cover {
	uint32_t start, end, scope;
};

struct line {
	uint32_t start, end, file, line;
	uint32_t order;
};

struct source_table {
	struct index_writer *writer;
	struct map strings; /* hash to id: a collision can only misname the file's own code */
	VEC(struct index_source_block) blocks;

	/* Since the last flush. */
	VEC(struct cover) covers;
	VEC(struct line) lines;
	VEC(struct cover) open; /* the winner last */

	/* The newest block. */
	struct index_source_row written, held; /* a row is held while it may still grow */
	uint32_t nr_rows;
};

struct record {
	uint8_t bytes[5 * MAX_LEB128];
	size_t len;
};

static void put_number(struct record *record, uint32_t value)
{
	for (; value >= 0x80; value >>= 7)
		record->bytes[record->len++] = (uint8_t)(value | 0x80);
	record->bytes[record->len++] = (uint8_t)value;
}

static void put_change(struct record *record, uint32_t from, uint32_t to)
{
	put_number(record, index_zigzag(to - from));
}

struct source_table *source_table_new(struct index_writer *writer)
{
	struct source_table *table = xcalloc(1, sizeof(*table));

	table->writer = writer;
	index_writer_begin(writer, INDEX_SOURCE);
	index_writer_put(writer, "", 1);
	return table;
}

void source_table_free(struct source_table *table)
{
	if (!table)
		return;
	map_fini(&table->strings);
	vec_fini(&table->blocks);
	vec_fini(&table->covers);
	vec_fini(&table->lines);
	vec_fini(&table->open);
	free(table);
}

static uint32_t position(const struct source_table *table)
{
	return table->writer->header.sections[INDEX_SOURCE].size;
}

uint32_t source_table_string(struct source_table *table, const char *text)
{
	size_t len = text ? strnlen(text, MAX_STRING_LEN) : 0;

	if (!len || table->writer->code)
		return 0;

	uint64_t hash = hash_bytes(text, len, 0);
	uint32_t id = (uint32_t)map_get_num(&table->strings, hash);

	if (!id) {
		id = index_writer_put(table->writer, text, len);
		index_writer_put(table->writer, "", 1);
		map_put_num(&table->strings, hash, id);
	}
	return id;
}

uint32_t source_table_scope(struct source_table *table, struct source_scope scope)
{
	struct record record = { 0 };

	put_number(&record, scope.name);
	put_number(&record, scope.start_line);
	put_number(&record, scope.parent ? position(table) - scope.parent : 0);
	if (scope.parent) {
		put_number(&record, scope.call_file);
		put_number(&record, scope.call_line);
	}
	return index_writer_put(table->writer, record.bytes, record.len);
}

void source_table_cover(struct source_table *table, uint32_t scope, uint32_t file_off,
			uint32_t size)
{
	if (file_off + size > file_off)
		vec_push(&table->covers, (struct cover){ file_off, file_off + size, scope });
}

void source_table_line(struct source_table *table, uint32_t file_off, uint32_t size, uint32_t file,
		       uint32_t line)
{
	if (file_off + size > file_off)
		vec_push(&table->lines, (struct line){ file_off, file_off + size, file, line,
						       (uint32_t)table->lines.len });
}

static void write_held_row(struct source_table *table)
{
	const struct index_source_row *row = &table->held, *last = &table->written;
	bool new_scope = row->scope != last->scope, new_file = row->file != last->file;
	struct record record = { 0 };

	if (!row->size)
		return;
	put_number(&record, row->size << SOURCE_ROW_FLAG_BITS |
				    (new_scope ? SOURCE_ROW_NEW_SCOPE : 0) |
				    (new_file ? SOURCE_ROW_NEW_FILE : 0));
	if (new_scope)
		put_change(&record, last->scope, row->scope);
	if (new_file)
		put_change(&record, last->file, row->file);
	put_change(&record, last->line, row->line);
	index_writer_put(table->writer, record.bytes, record.len);
	table->written = *row;
	table->held.size = 0;
}

static void add_row(struct source_table *table, uint32_t file_off, struct index_source_row row)
{
	struct index_source_block *block =
		table->nr_rows ? &table->blocks.items[table->blocks.len - 1] : NULL;
	bool follows = block && block->file_off + block->size == file_off;
	struct index_source_row *held = &table->held;

	if (follows && row.scope == held->scope && row.file == held->file &&
	    row.line == held->line && held->size + row.size <= SOURCE_ROW_MAX_SIZE) {
		held->size += row.size;
		block->size += row.size;
		return;
	}
	write_held_row(table);
	*held = row;
	if (follows && table->nr_rows < SOURCE_BLOCK_MAX_ROWS) {
		block->size += row.size;
		table->nr_rows++;
		return;
	}
	vec_push(&table->blocks,
		 (struct index_source_block){ file_off, row.size, position(table) });
	table->written = (struct index_source_row){ 0 };
	table->nr_rows = 1;
}

static int compare_covers(const void *left, const void *right)
{
	const struct cover *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->scope, b->scope);
}

static int compare_lines(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->order, b->order);
}

static void open_cover(struct source_table *table, struct cover cover)
{
	size_t at = table->open.len;

	vec_push(&table->open, cover);
	for (; at && table->open.items[at - 1].scope > cover.scope; at--)
		table->open.items[at] = table->open.items[at - 1];
	table->open.items[at] = cover;
}

/* The scope at @file_off, or 0. Lowers *@end to where that may change. */
static uint32_t sweep_covers(struct source_table *table, size_t *next, uint32_t file_off,
			     uint32_t *end)
{
	while (table->open.len && table->open.items[table->open.len - 1].end <= file_off)
		table->open.len--;
	for (; *next < table->covers.len && table->covers.items[*next].start <= file_off; ++*next)
		open_cover(table, table->covers.items[*next]);
	if (*next < table->covers.len)
		*end = MIN(*end, table->covers.items[*next].start);
	if (!table->open.len)
		return 0;

	const struct cover *winner = &table->open.items[table->open.len - 1];

	*end = MIN(*end, winner->end);
	return winner->scope;
}

/* The same for the line, or NULL. */
static const struct line *sweep_lines(const struct source_table *table, size_t *next,
				      uint32_t file_off, uint32_t *end)
{
	while (*next < table->lines.len && table->lines.items[*next].end <= file_off)
		++*next;
	if (*next == table->lines.len)
		return NULL;

	const struct line *line = &table->lines.items[*next];

	*end = MIN(*end, line->start <= file_off ? line->end : line->start);
	return line->start <= file_off ? line : NULL;
}

void source_table_flush(struct source_table *table)
{
	size_t next_cover = 0, next_line = 0;

	vec_sort(&table->covers, compare_covers);
	vec_sort(&table->lines, compare_lines);
	for (uint32_t at = 0, end; at < UINT32_MAX; at = end) {
		end = UINT32_MAX;

		uint32_t scope = sweep_covers(table, &next_cover, at, &end);
		const struct line *line = sweep_lines(table, &next_line, at, &end);

		if (!scope && !line)
			continue;
		end = at + MIN(end - at, SOURCE_ROW_MAX_SIZE);
		add_row(table, at,
			(struct index_source_row){ end - at, scope, line ? line->file : 0,
						   line ? line->line : 0 });
	}
	write_held_row(table);
	source_table_discard(table);
}

void source_table_discard(struct source_table *table)
{
	table->covers.len = table->lines.len = table->open.len = table->nr_rows = 0;
}

static int compare_blocks(const void *left, const void *right)
{
	const struct index_source_block *a = left, *b = right;

	return a->file_off != b->file_off ? COMPARE(a->file_off, b->file_off) :
					    COMPARE(a->rows, b->rows);
}

void source_table_finish(struct source_table *table)
{
	uint32_t done = 0;

	source_table_flush(table);
	map_fini(&table->strings);
	vec_sort(&table->blocks, compare_blocks);
	index_writer_begin(table->writer, INDEX_SOURCE_BLOCKS);
	/* Several units describe one function when the linker has merged their copies of it. */
	vec_for_each(block, &table->blocks) {
		if (block->file_off + block->size <= done)
			continue;
		index_writer_put(table->writer, block, sizeof(*block));
		done = block->file_off + block->size;
	}
}
