#include "runtimes/perfmap/jit_file.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "runtimes/perfmap/perf_map.h"

#define CHUNK_SIZE 65536
#define LEAST_CHUNKS 4 /* so that a file which grew a little is read to its end at any deadline */
#define TAIL_SIZE 256

static bool was_rewritten(const struct jit_file *file)
{
	uint8_t tail[TAIL_SIZE];

	return file->tail_len && (pread(file->fd, tail, file->tail_len, (off_t)file->tail_offset) !=
					  (ssize_t)file->tail_len ||
				  hash_bytes(tail, file->tail_len, 0) != file->tail_hash);
}

static uint64_t parse_map_chunk(struct jit_file *file, const uint8_t *chunk, size_t len)
{
	/* No text starts so. This is a hole, and there may be terabytes of it. */
	if (!chunk[0] && !chunk[len - 1] && len == CHUNK_SIZE)
		return 0;
	file->table.reading_ns = clock_mono_ns();
	if (file->in_long_line) {
		const uint8_t *end = memchr(chunk, '\n', len);

		file->in_long_line = !end;
		return end ? (size_t)(end - chunk) + 1 : len;
	}

	size_t used = perf_map_parse(reader_of(chunk, len), &file->table);

	file->in_long_line = !used && len == CHUNK_SIZE;
	return file->in_long_line ? len : used;
}

/* False once there is no more to read. */
static bool read_chunk(struct jit_file *file, uint8_t *chunk)
{
	ssize_t len = pread(file->fd, chunk, CHUNK_SIZE, (off_t)file->offset);

	if (len <= 0)
		return false;

	uint64_t used = file->is_dump ?
				jitdump_parse(&file->dump, reader_of(chunk, len), &file->table) :
				parse_map_chunk(file, chunk, len);

	file->tail_len = MIN(len, TAIL_SIZE);
	file->tail_offset = file->offset + len - file->tail_len;
	file->tail_hash = hash_bytes(chunk + len - file->tail_len, file->tail_len, 0);
	file->offset += used;
	return used;
}

void jit_file_read(struct jit_file *file, size_t max_bytes, uint64_t deadline_ns)
{
	if (file->fd < 0)
		return;
	if (was_rewritten(file)) {
		jit_table_fini(&file->table);
		*file = (struct jit_file){ .fd = file->fd, .is_dump = file->is_dump };
	}

	AUTO(free) uint8_t *chunk = xmalloc(CHUNK_SIZE);
	uint64_t start_ns = clock_mono_ns();
	unsigned int nr_chunks = 0;

	do {
		file->behind = read_chunk(file, chunk);
		file->overflowed |= jit_table_shrink(&file->table, max_bytes);
	} while (file->behind && (++nr_chunks < LEAST_CHUNKS || clock_mono_ns() < deadline_ns));
	if (!file->behind)
		file->table.last_read_ns = start_ns;
	jit_table_sort(&file->table);
}

void jit_file_shrink(struct jit_file *file, size_t max_bytes)
{
	file->overflowed |= jit_table_shrink(&file->table, max_bytes);
	jit_table_sort(&file->table);
}

const char *jit_file_find(const struct jit_file *file, uint64_t addr, struct jit_times times)
{
	return file->behind || file->dump.damaged ? NULL :
						    jit_table_find(&file->table, addr, times);
}

void jit_file_fini(struct jit_file *file)
{
	cleanup_fd(&file->fd);
	jit_table_fini(&file->table);
}
