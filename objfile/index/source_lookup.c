#include "objfile/index/source_lookup.h"

static uint32_t read_number(struct reader *r)
{
	return (uint32_t)reader_uleb(r);
}

/* Far more than are ever written. It bounds the work that a forged index can cause. */
#define MAX_SCOPES 1024

static const char *string_at(struct reader records, uint32_t id)
{
	reader_seek(&records, id);
	return reader_str(&records) ?: "";
}

static const struct index_source_block *find_block(struct source_view view, uint64_t file_off)
{
	size_t low = 0;

	for (size_t high = view.nr_blocks; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (view.blocks[middle].file_off <= file_off)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || file_off - view.blocks[low - 1].file_off >= view.blocks[low - 1].size)
		return NULL;
	return &view.blocks[low - 1];
}

static bool find_row(struct source_view view, uint64_t file_off, struct index_source_row *row)
{
	const struct index_source_block *block = find_block(view, file_off);
	struct reader r = view.records;

	if (!block)
		return false;

	uint64_t end = block->file_off;

	*row = (struct index_source_row){ 0 };
	reader_seek(&r, block->rows);
	for (int i = 0; i < SOURCE_BLOCK_MAX_ROWS && !r.failed; i++) {
		uint32_t head = read_number(&r);

		if (head & SOURCE_ROW_NEW_SCOPE)
			row->scope += index_unzigzag(read_number(&r));
		if (head & SOURCE_ROW_NEW_FILE)
			row->file += index_unzigzag(read_number(&r));
		row->line += index_unzigzag(read_number(&r));
		end += head >> SOURCE_ROW_FLAG_BITS;
		if (file_off < end)
			return !r.failed;
	}
	return false;
}

size_t source_lookup(struct source_view view, uint64_t file_off, struct index_frame *out,
		     size_t max)
{
	struct index_source_row place;
	size_t count = 0;

	if (!max || !find_row(view, file_off, &place))
		return 0;
	for (int depth = 0;; depth++) {
		struct reader r = view.records;

		reader_seek(&r, place.scope);

		uint32_t name = place.scope ? read_number(&r) : 0;
		uint32_t start_line = place.scope ? read_number(&r) : 0;
		uint32_t to_parent = place.scope ? read_number(&r) : 0;

		count = MIN(count + 1, max);
		out[count - 1] = (struct index_frame){ string_at(view.records, name),
						       string_at(view.records, place.file),
						       place.line, start_line };
		if (!to_parent || to_parent >= place.scope || depth == MAX_SCOPES)
			return count;
		place.scope -= to_parent;
		place.file = read_number(&r);
		place.line = read_number(&r);
	}
}
