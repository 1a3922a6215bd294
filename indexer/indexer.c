#include "indexer/indexer.h"

#include <sys/mman.h>

#include "indexer/dwarf/units.h"
#include "indexer/elf/inflate.h"
#include "indexer/label_places.h"
#include "indexer/rows/cfi.h"
#include "indexer/rows/inference.h"
#include "indexer/rows/landmarks.h"
#include "indexer/rows/plt.h"
#include "runtimes/dotnet/indexer/pdb.h"
#include "runtimes/go/indexer/names.h"
#include "runtimes/go/indexer/rows.h"
#include "runtimes/go/indexer/runtime.h"

#define MAX_MINI_DEBUG_INFO (64 << 20)

/* No real index comes near its file's size, but crafted symbols can all share one long name. */
static uint64_t size_limit(uint64_t input_bytes)
{
	return 4 * MIN(input_bytes, INDEX_MAX_BYTES) + (1 << 20);
}

static int compare_extents(const void *left, const void *right)
{
	const struct index_extent *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: COMPARE(a->size, b->size);
}

static void write_bounds(struct row_table *table, const struct elf_symbols *symbols,
			 struct index_writer *writer)
{
	uint32_t done = 0;

	vec_sort(&table->functions, compare_extents);
	index_writer_begin(writer, INDEX_BOUNDS);
	vec_for_each(it, &table->functions) {
		const struct elf_symbol *symbol = elf_symbols_at(symbols, it->offset);
		const struct index_code code = { it->offset, it->size };

		if (it->offset < done || (symbol && symbol->size >= it->size))
			continue;
		index_writer_put(writer, &code, sizeof(code));
		done = it->offset + it->size;
	}
}

static void write_rows(const struct elf_file *elf, const struct go_pclntab *go,
		       struct elf_symbols *symbols, struct index_writer *writer)
{
	AUTO(row_table) struct row_table table = { 0 };
	bool decodes_code = !elf_is_32_bit(&elf->header);

	if (decodes_code) {
		plt_add(elf, symbols, &table);
		landmarks_add(elf, symbols, &table);
	}
	elf_file_release(elf);
	cfi_add_rows(elf, landmarks_entry(elf), &table);
	elf_file_release(elf);
	if (go)
		go_rows_add(elf, go, &table);
	if (decodes_code)
		inference_add_rows(elf, symbols, INFERENCE_MAX_SPAN, &table);
	elf_file_release(elf);
	row_table_write(&table, elf, writer);
	write_bounds(&table, symbols, writer);
}

/* Failing a debug file, the MiniDebugInfo that Fedora and its kin embed. False if neither. */
static bool open_debug_symbols(const struct elf_file *elf, int debug_fd, struct elf_file *debug)
{
	struct reader packed = elf_file_contents(elf, elf_file_section(elf, ".gnu_debugdata"));
	AUTO(bytes) struct bytes unpacked = { 0 };
	struct error err;

	if (debug_fd >= 0)
		return elf_file_init_debug(debug, debug_fd, &err) == 0;
	return packed.len && inflate_xz(packed, MAX_MINI_DEBUG_INFO, &unpacked) &&
	       elf_file_init_embedded(debug, &unpacked, &err) == 0;
}

int indexer_write(int elf_fd, int debug_fd, index_describer *describe, int index_fd,
		  struct error *err)
{
	AUTO(elf_file) struct elf_file debug = { 0 };
	AUTO(elf_file) struct elf_file elf = { 0 };

	if (elf_file_init(&elf, elf_fd, err) < 0)
		return error_code(err);

	bool has_debug = open_debug_symbols(&elf, debug_fd, &debug);
	AUTO(free)
	struct index_writer *writer = index_writer_new(index_fd, size_limit(elf.size + debug.size));
	AUTO(elf_symbols) struct elf_symbols symbols = { 0 };

	elf_file_build_id(&elf, writer->header.build_id, 2 * INDEX_MAX_BUILD_ID + 1);
	elf_symbols_read(&symbols, &elf);

	struct go_pclntab go_table;
	/* Of a 32-bit file, only the symbols and the unwind tables are read. */
	bool is_native = !elf_is_32_bit(&elf.header);
	const struct go_pclntab *go =
		is_native && go_pclntab_find(&elf, &go_table) ? &go_table : NULL;

	write_rows(&elf, go, &symbols, writer);
	if (go)
		go_names_add_symbols(&elf, go, &symbols);
	if (has_debug)
		elf_symbols_add_debug(&symbols, &elf, &debug);
	elf_symbols_write(&symbols, writer);
	if (go)
		go_names_write_source(&elf, go, writer);
	if (is_native) {
		go_runtime_write(&elf, go, writer);
		if (describe)
			describe(&elf, &symbols, writer);
		label_places_write(&elf, go, writer);
	}
	return index_writer_finish(writer, err);
}

int indexer_build(int elf_fd, struct index **out, struct error *err)
{
	AUTO(fd) int fd = memfd_create("smolder-index", MFD_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "create index in memory");
	if (indexer_write(elf_fd, -1, NULL, fd, err) < 0)
		return error_code(err);
	return index_open(fd, out, err);
}

int indexer_write_pdb(int pdb_fd, int index_fd, struct error *err)
{
	AUTO(elf_file) struct elf_file file = { 0 };

	if (elf_file_map(&file, pdb_fd, err) < 0)
		return error_code(err);

	/* A row of 16 bytes comes from as few as 3, which may be compressed in turn. */
	AUTO(free)
	struct index_writer *writer = index_writer_new(index_fd, size_limit(4 * file.size));

	pdb_write_lines(reader_of(file.data, file.size), writer);
	return index_writer_finish(writer, err);
}

static void write_debug_symbols(const struct elf_file *elf, int debug_fd,
				struct index_writer *writer)
{
	AUTO(elf_file) struct elf_file debug = { 0 };
	AUTO(elf_symbols) struct elf_symbols symbols = { 0 };

	if (debug_fd >= 0 && open_debug_symbols(elf, debug_fd, &debug))
		elf_symbols_add_debug(&symbols, elf, &debug);
	elf_symbols_write(&symbols, writer);
}

int indexer_write_lines_of(const struct elf_file *elf, int dwarf_fd,
			   const struct indexer_dwarf *dwarf, int index_fd, struct error *err)
{
	AUTO(dwarf_image) struct dwarf_image image = { 0 };
	AUTO(dwarf_image) struct dwarf_image shared = { 0 };
	struct dwarf_scratch scratch = { dwarf->scratch_fd, dwarf->scratch_bytes };

	if ((dwarf_fd >= 0 && dwarf_image_init(&image, dwarf_fd, &scratch, err) < 0) ||
	    (dwarf->shared_fd >= 0 &&
	     dwarf_image_init(&shared, dwarf->shared_fd, &scratch, err) < 0))
		return error_code(err);

	uint64_t input_bytes = dwarf_fd < 0 ? elf->size : image.size + shared.size;
	AUTO(free)
	struct index_writer *writer = index_writer_new(index_fd, size_limit(input_bytes));

	write_debug_symbols(elf, dwarf->with_symbols ? dwarf->debug_fd : -1, writer);

	AUTO(source_table) struct source_table *table = source_table_new(writer);

	if (dwarf_fd >= 0 && dwarf_units_read(elf, &image, &shared, table, err) < 0)
		return error_code(err);
	source_table_finish(table);
	return index_writer_finish(writer, err);
}

int indexer_write_lines(int elf_fd, const struct indexer_dwarf *dwarf, int index_fd,
			struct error *err)
{
	AUTO(elf_file) struct elf_file elf = { 0 };

	if (elf_file_init(&elf, elf_fd, err) < 0)
		return error_code(err);
	return indexer_write_lines_of(&elf, dwarf->debug_fd < 0 ? elf_fd : dwarf->debug_fd, dwarf,
				      index_fd, err);
}

int indexer_write_empty(int index_fd, struct error *err)
{
	AUTO(free) struct index_writer *writer = index_writer_new(index_fd, size_limit(0));

	elf_symbols_write(&(struct elf_symbols){ 0 }, writer);
	return index_writer_finish(writer, err);
}
