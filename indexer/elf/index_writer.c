#include "indexer/elf/index_writer.h"

#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

struct index_writer *index_writer_new(int fd, uint64_t limit)
{
	struct index_writer *writer = xcalloc(1, sizeof(*writer));

	writer->header.magic = INDEX_MAGIC;
	writer->header.version = INDEX_VERSION;
	writer->header.size = sizeof(writer->header);
	writer->fd = fd;
	writer->limit = MIN(limit, INDEX_MAX_BYTES);
	if (lseek(fd, sizeof(writer->header), SEEK_SET) < 0)
		writer->code = -errno;
	return writer;
}

static void flush(struct index_writer *writer)
{
	if (writer->buffered && !writer->code) {
		writer->checksum = hash_bytes(writer->block, writer->buffered, writer->checksum);
		writer->code = file_write_all(writer->fd, writer->block, writer->buffered);
	}
	writer->buffered = 0;
}

static void append(struct index_writer *writer, const uint8_t *data, size_t len)
{
	if (!writer->code && writer->header.size + len > writer->limit)
		writer->code = -EFBIG;
	while (len && !writer->code) {
		size_t part = MIN(len, INDEX_BLOCK - writer->buffered);

		memcpy(writer->block + writer->buffered, data, part);
		writer->buffered += part;
		writer->header.size += (uint32_t)part;
		data += part;
		len -= part;
		if (writer->buffered == INDEX_BLOCK)
			flush(writer);
	}
}

static const uint8_t padding[ROWS_ALIGN];

void index_writer_begin(struct index_writer *writer, enum index_section section)
{
	append(writer, padding, -writer->header.size % ROWS_ALIGN);
	writer->section = section;
	writer->header.sections[section].offset = writer->header.size;
}

uint32_t index_writer_put(struct index_writer *writer, const void *data, size_t len)
{
	struct index_extent *section = &writer->header.sections[writer->section];
	uint32_t at = section->size;

	append(writer, data, len);
	section->size = writer->header.size - section->offset;
	return at;
}

uint32_t index_writer_align(struct index_writer *writer)
{
	index_writer_put(writer, padding, -writer->header.size % ROWS_ALIGN);
	return writer->header.sections[writer->section].size;
}

int index_writer_finish(struct index_writer *writer, struct error *err)
{
	flush(writer);
	writer->header.checksum = index_final_checksum(writer->header, writer->checksum);
	if (!writer->code && lseek(writer->fd, 0, SEEK_SET) < 0)
		writer->code = -errno;
	if (!writer->code)
		writer->code = file_write_all(writer->fd, &writer->header, sizeof(writer->header));
	return writer->code ? error_set(err, writer->code, "write index") : 0;
}
