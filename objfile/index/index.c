#include "objfile/index/index.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/memory.h"
#include "base/vec.h"
#include "objfile/index/format.h"
#include "objfile/index/pages.h"
#include "objfile/index/source_lookup.h"

#define USES_BETWEEN_CHECKS 128

struct index {
	struct index_header header; /* a copy, checked once */
	const uint8_t *data;
	struct index *lines; /* or NULL */
	int64_t held_bytes;  /* if it is on no disk */
};

static int read_header(int fd, struct index_header *header, struct error *err)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return error_set(err, -errno, "stat index");
	if (pread(fd, header, sizeof(*header), 0) != sizeof(*header) ||
	    header->magic != INDEX_MAGIC)
		return error_msg(err, -EBADMSG, "not an index");
	if (header->version != INDEX_VERSION)
		return error_msg(err, -EBADMSG, "index has version %u, not %u", header->version,
				 INDEX_VERSION);
	if (header->size != st.st_size || header->size > INDEX_MAX_BYTES)
		return error_msg(err, -EBADMSG, "index has %lld bytes, not %u",
				 (long long)st.st_size, header->size);
	for (int i = 0; i < NR_INDEX_SECTIONS; i++) {
		struct index_extent at = header->sections[i];

		if (at.offset % ROWS_ALIGN || (uint64_t)at.offset + at.size > header->size)
			return error_msg(err, -EBADMSG, "index section %d is out of bounds", i);
	}

	uint64_t nr_granules = header->sections[INDEX_GRANULES].size / sizeof(struct index_extent);

	if (header->first_granule + nr_granules > (UINT64_C(1) << (32 - GRANULE_SHIFT)))
		return error_msg(err, -EBADMSG, "index has too many granules");
	if (header->build_id[sizeof(header->build_id) - 1] ||
	    header->build_id[strspn(header->build_id, "0123456789abcdef")])
		return error_msg(err, -EBADMSG, "index has a malformed build-id");

	struct index_extent strings = header->sections[INDEX_STRINGS];
	char last;

	if (!strings.size || pread(fd, &last, 1, (off_t)strings.offset + strings.size - 1) != 1 ||
	    last)
		return error_msg(err, -EBADMSG, "index has unterminated strings");
	return 0;
}

int index_verify(int fd, struct error *err)
{
	struct index_header header;

	if (read_header(fd, &header, err) < 0)
		return error_code(err);

	AUTO(free) void *block = xmalloc(INDEX_BLOCK);
	uint64_t sum = 0;

	for (size_t at = sizeof(header); at < header.size; at += INDEX_BLOCK) {
		size_t len = MIN(INDEX_BLOCK, header.size - at);

		if (pread(fd, block, len, (off_t)at) != (ssize_t)len)
			return error_msg(err, -EIO, "index is unreadable at byte %zu", at);
		sum = hash_bytes(block, len, sum);
	}
	if (index_final_checksum(header, sum) != header.checksum)
		return error_msg(err, -EBADMSG, "index has a wrong checksum");
	return 0;
}

static bool is_in_memory(int fd)
{
	struct statfs fs;
	struct stat st;

	return fstat(fd, &st) == 0 && !st.st_nlink && fstatfs(fd, &fs) == 0 &&
	       fs.f_type == TMPFS_MAGIC;
}

int index_open(int fd, struct index **out, struct error *err)
{
	struct index index = { 0 };

	if (read_header(fd, &index.header, err) < 0)
		return error_code(err);
	index.held_bytes = is_in_memory(fd) ? index.header.size : 0;
	if (index.held_bytes && !memory_has_room(MEMORY_FOR_CACHES, index.header.size))
		return error_msg(err, -EFBIG,
				 "there is no room for its index in memory; "
				 "give a usable --cache-dir, or raise --memory-limit");

	void *data = mmap(NULL, index.header.size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (data == MAP_FAILED)
		return error_set(err, -errno, "map index");
	index.data = data;
	pages_track(data, index.header.size);
	memory_note_held(index.held_bytes);
	*out = xmemdup(&index, sizeof(index));
	return 0;
}

void index_free(struct index *index)
{
	if (!index)
		return;
	index_free(index->lines);
	memory_note_held(-index->held_bytes);
	pages_forget(index->data);
	munmap((void *)index->data, index->header.size);
	free(index);
}

void index_attach_lines(struct index *index, struct index *lines)
{
	index_free(index->lines);
	index->lines = lines;
}

static const void *section(const struct index *index, enum index_section which, size_t item_size,
			   size_t *count)
{
	static _Thread_local unsigned int nr_uses;

	if (++nr_uses % USES_BETWEEN_CHECKS == 0)
		pages_check();
	*count = index->header.sections[which].size / item_size;
	return index->data + index->header.sections[which].offset;
}

static const char *string_at(const struct index *index, uint32_t offset)
{
	size_t size;
	const char *strings = section(index, INDEX_STRINGS, 1, &size);

	return offset < size ? strings + offset : "";
}

const struct index_go_runtime *index_go_runtime(const struct index *index)
{
	size_t count;
	const struct index_go_runtime *runtime =
		section(index, INDEX_GO_RUNTIME, sizeof(*runtime), &count);

	return count ? runtime : NULL;
}

const struct index_runtime *index_runtime(const struct index *index)
{
	size_t count;
	const struct index_runtime *runtime =
		section(index, INDEX_RUNTIME, sizeof(*runtime), &count);

	return count ? runtime : NULL;
}

const struct index_labels *index_labels(const struct index *index)
{
	size_t count;
	const struct index_labels *labels = section(index, INDEX_LABELS, sizeof(*labels), &count);

	return count ? labels : NULL;
}

const char *index_build_id(const struct index *index)
{
	return index->header.build_id;
}

void index_granules(const struct index *index, uint32_t *first, uint32_t *end)
{
	size_t count;

	section(index, INDEX_GRANULES, sizeof(struct index_extent), &count);
	*first = index->header.first_granule;
	*end = *first + (uint32_t)count;
}

const struct rows_header *index_rows(const struct index *index, uint32_t granule, size_t *size)
{
	size_t count, rows_size;
	const struct index_extent *granules =
		section(index, INDEX_GRANULES, sizeof(*granules), &count);
	const uint8_t *rows = section(index, INDEX_ROWS, 1, &rows_size);

	*size = 0;
	if (granule < index->header.first_granule || granule - index->header.first_granule >= count)
		return NULL;

	struct index_extent at = granules[granule - index->header.first_granule];

	if (at.size < sizeof(struct rows_header) || at.offset % ROWS_ALIGN ||
	    (uint64_t)at.offset + at.size > rows_size)
		return NULL;

	const struct rows_header *table = (const void *)(rows + at.offset);
	uint64_t used = sizeof(*table) + table->nr_rules * sizeof(struct unwind_rule) +
			table->nr_rows * sizeof(uint32_t);

	if (table->nr_rules - 1 > GRANULE_MASK || table->nr_rows - 1 > GRANULE_MASK ||
	    align_up(used, ROWS_ALIGN) != at.size)
		return NULL;
	*size = at.size;
	return table;
}

static const char *symbol_at(const struct index *index, uint64_t file_off)
{
	size_t low = 0, high;
	const struct index_symbol *symbols = section(index, INDEX_SYMBOLS, sizeof(*symbols), &high);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symbols[middle].file_off <= file_off)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || file_off - symbols[low - 1].file_off >= symbols[low - 1].size)
		return "";
	return string_at(index, symbols[low - 1].name);
}

static int compare_with_code(const void *key, const void *item)
{
	const struct index_code *code = item;
	uint64_t file_off = *(const uint64_t *)key;

	return file_off < code->file_off ? -1 : file_off - code->file_off >= code->size;
}

void index_il_line(const struct index *index, uint32_t method, uint32_t offset,
		   struct index_frame *frame)
{
	size_t count, low = 0;
	const struct index_il_line *rows = section(index, INDEX_IL_LINES, sizeof(*rows), &count);

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if ((COMPARE(rows[middle].method, method) ?:
			     COMPARE(rows[middle].offset, offset)) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low && rows[low - 1].method == method) {
		frame->file = string_at(index, rows[low - 1].file);
		frame->line = offset == INDEX_NO_IL_OFFSET ? 0 : rows[low - 1].line;
	} else if (low < count && rows[low].method == method) {
		frame->file = string_at(index, rows[low].file);
	}
}

bool index_unnamed_start(const struct index *index, uint64_t file_off, uint32_t *start)
{
	size_t count;
	const struct index_code *all = section(index, INDEX_BOUNDS, sizeof(*all), &count);
	const struct index_code *found =
		bsearch(&file_off, all, count, sizeof(*all), compare_with_code);

	if (found)
		*start = found->file_off;
	return found;
}

static struct source_view source_of(const struct index *index)
{
	struct source_view view;
	size_t size;
	const void *records = section(index, INDEX_SOURCE, 1, &size);

	view.records = reader_of(records, size);
	view.blocks = section(index, INDEX_SOURCE_BLOCKS, sizeof(*view.blocks), &view.nr_blocks);
	return view;
}

bool index_has_lines(const struct index *index)
{
	return source_of(index).nr_blocks || (index->lines && source_of(index->lines).nr_blocks);
}

size_t index_frames(const struct index *index, uint64_t file_off, struct index_frame *out,
		    size_t max)
{
	if (!max)
		return 0;

	size_t count = source_lookup(source_of(index), file_off, out, max);

	if (count && out[count - 1].name[0])
		return count;
	if (!count && index->lines)
		count = source_lookup(source_of(index->lines), file_off, out, max);
	if (!count)
		out[count++] = (struct index_frame){ .name = "", .file = "" };

	/* The symbol wins, so that a function does not change its name when its lines arrive. */
	const char *symbol = symbol_at(index, file_off);

	if (!symbol[0] && index->lines)
		symbol = symbol_at(index->lines, file_off);
	if (symbol[0])
		out[count - 1].name = symbol;
	return out[count - 1].name[0] ? count : 0;
}

bool index_find_function(const struct index *index, const char *name, uint64_t *file_off)
{
	size_t count;
	const struct index_export *exports =
		section(index, INDEX_EXPORTS, sizeof(*exports), &count);
	uint32_t hash = index_name_hash(name, strlen(name));
	size_t low = 0;

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (exports[middle].hash < hash)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < count && exports[low].hash == hash; low++) {
		if (strcmp(string_at(index, exports[low].name), name) == 0) {
			*file_off = exports[low].file_off;
			return true;
		}
	}
	return false;
}
