#include "objfile/indexer.h"

#include <sys/mman.h>

#include "objfile/cfi.h"
#include "objfile/landmarks.h"
#include "objfile/plt.h"

/* No real index comes near its file's size, but crafted symbols can all share one long name. */
static uint64_t size_limit(const struct elf_file *elf)
{
	return 4 * (uint64_t)MIN(elf->size, INDEX_MAX_BYTES) + (1 << 20);
}

static void write_rows(const struct elf_file *elf, struct elf_symbols *symbols,
		       struct index_writer *writer)
{
	AUTO(row_table) struct row_table table = { 0 };

	plt_add(elf, symbols, &table);
	landmarks_add(elf, symbols, &table);
	elf_file_release(elf);
	cfi_add_rows(elf, landmarks_entry(elf), &table);
	elf_file_release(elf);
	row_table_write(&table, elf, writer);
}

int indexer_write(int elf_fd, int index_fd, struct error *err)
{
	AUTO(elf_file) struct elf_file elf = { 0 };

	if (elf_file_init(&elf, elf_fd, err) < 0)
		return error_code(err);

	AUTO(free) struct index_writer *writer = index_writer_new(index_fd, size_limit(&elf));
	AUTO(elf_symbols) struct elf_symbols symbols = { 0 };

	elf_file_build_id(&elf, writer->header.build_id, 2 * INDEX_MAX_BUILD_ID + 1);
	elf_symbols_read(&symbols, &elf);
	write_rows(&elf, &symbols, writer);
	elf_symbols_write(&symbols, writer);
	return index_writer_finish(writer, err);
}

int indexer_build(int elf_fd, struct index **out, struct error *err)
{
	AUTO(fd) int fd = memfd_create("smolder-index", MFD_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "create index in memory");
	if (indexer_write(elf_fd, fd, err) < 0)
		return error_code(err);
	return index_open(fd, out, err);
}
