#include "runtimes/dotnet/indexer/pdb.h"

#include <libdeflate.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/vec.h"
#include "runtimes/dotnet/indexer/metadata.h"
#include "runtimes/dotnet/indexer/pe.h"

#define DEBUG_ENTRY_SIZE 28
#define DEBUG_CODEVIEW 2
#define DEBUG_EMBEDDED 17
#define CODEVIEW_IS_PORTABLE 0x504d
#define GUID_SIZE 16
#define MAX_DEFLATE_RATIO 1032
#define MAX_EMBEDDED_BYTES (256 << 20)

enum column {
	DOCUMENT_NAME = 0,
	LINES_DOCUMENT = 0,
	LINES_POINTS = 1,
};

struct pdb {
	struct reader file;
	struct metadata metadata;
	uint32_t *documents; /* by row, their names within INDEX_STRINGS */
};

static struct reader part_of(struct reader file, struct metadata_extent extent)
{
	reader_seek(&file, extent.offset);
	return reader_sub(&file, extent.size);
}

/* An assembly's entry of this type in its debug directory. Returns its data, which may be empty. */
static struct reader debug_entry(struct reader file, uint32_t type, uint32_t *stamp)
{
	struct pe_headers pe;

	if (!pe_read_headers(file, &pe))
		return reader_of(NULL, 0);

	struct reader entries = part_of(
		file, (struct metadata_extent){ pe_file_off(&pe, pe.debug.rva), pe.debug.size });

	while (reader_left(&entries) >= DEBUG_ENTRY_SIZE) {
		struct {
			uint32_t flags, stamp;
			uint16_t major, minor;
			uint32_t type, size, rva, file_off;
		} entry;

		memcpy(&entry, reader_take(&entries, DEBUG_ENTRY_SIZE), sizeof(entry));
		*stamp = entry.stamp;
		if (entry.type == type &&
		    (type != DEBUG_CODEVIEW || entry.minor == CODEVIEW_IS_PORTABLE))
			return part_of(file,
				       (struct metadata_extent){ entry.file_off, entry.size });
	}
	return reader_of(NULL, 0);
}

bool pdb_read_link(struct reader file, struct pdb_link *out)
{
	struct metadata metadata;
	uint32_t stamp;

	*out = (struct pdb_link){ .has_lines = metadata_read_root(file, &metadata) };
	if (out->has_lines) {
		struct reader stream = part_of(file, metadata.pdb);
		const uint8_t *id = reader_take(&stream, PDB_ID_SIZE);

		return id && memcpy(out->id, id, PDB_ID_SIZE);
	}
	out->has_lines = debug_entry(file, DEBUG_EMBEDDED, &stamp).len;

	struct reader entry = debug_entry(file, DEBUG_CODEVIEW, &stamp);
	const uint8_t *head =
		reader_take(&entry, 4 + GUID_SIZE + 4); /* a mark, the GUID and an age */
	const char *path = reader_str(&entry);

	if (!path)
		return false;
	memcpy(out->id, head + 4, GUID_SIZE);
	memcpy(out->id + GUID_SIZE, &stamp, sizeof(stamp));
	/* It may have been built on Windows. */
	for (const char *slash; (slash = strpbrk(path, "/\\"));)
		path = slash + 1;
	snprintf(out->name, sizeof(out->name), "%s", path);
	return true;
}

/* A number of one, two or four bytes, most significant first. */
static uint32_t read_unsigned(struct reader *r)
{
	uint32_t first = reader_u8(r);
	int more = first < 0x80 ? 0 : first < 0xc0 ? 1 : 3;
	uint32_t value = more ? first & 0x3f : first;

	while (more--)
		value = value << 8 | reader_u8(r);
	return value;
}

/* Its sign is its lowest bit. */
static uint32_t read_signed(struct reader *r)
{
	size_t start = r->pos;
	uint32_t coded = read_unsigned(r);
	unsigned int bits = r->pos - start == 1 ? 6 : r->pos - start == 2 ? 13 : 28;

	return coded >> 1 | (coded & 1 ? UINT32_MAX << bits : 0);
}

static uint32_t cell(const struct pdb *pdb, enum metadata_table table, uint32_t row,
		     enum column column)
{
	struct reader r = part_of(pdb->file, metadata_cell(&pdb->metadata, table, row, column));

	return (uint32_t)reader_uint(&r, r.len);
}

static struct reader blob(const struct pdb *pdb, uint32_t offset)
{
	struct reader heap = part_of(pdb->file, pdb->metadata.blobs);

	reader_seek(&heap, offset);
	return reader_sub(&heap, read_unsigned(&heap));
}

/* A name is a separator, and then the blobs of its parts. */
static uint32_t write_document(const struct pdb *pdb, uint32_t row, struct index_writer *writer)
{
	struct reader parts = blob(pdb, cell(pdb, METADATA_DOCUMENTS, row, DOCUMENT_NAME));
	const char separator[] = { (char)reader_u8(&parts), '\0' };
	char name[PATH_MAX] = "";
	size_t len = 0;

	for (bool is_first = true; reader_left(&parts) && len < sizeof(name); is_first = false) {
		struct reader part = blob(pdb, read_unsigned(&parts));

		len += (size_t)snprintf(name + len, sizeof(name) - len, "%s%.*s",
					is_first ? "" : separator, (int)MIN(part.len, sizeof(name)),
					part.data);
	}
	return index_writer_put(writer, name, strlen(name) + 1);
}

/*
 * Each sequence point is a change from the last. One with no extent is hidden, and its code goes
 * with the point before, as in .NET's own traces.
 */
static void write_method(const struct pdb *pdb, uint32_t method, struct index_writer *writer)
{
	struct reader r = blob(pdb, cell(pdb, METADATA_METHOD_LINES, method, LINES_POINTS));
	uint32_t document = cell(pdb, METADATA_METHOD_LINES, method, LINES_DOCUMENT);
	uint32_t offset = 0, line = 0;

	read_unsigned(&r); /* the signature of its locals */
	document = document ?: read_unsigned(&r);
	for (bool is_first = true; reader_left(&r) && !writer->code; is_first = false) {
		uint32_t step = read_unsigned(&r);

		if (!step && !is_first) {
			document = read_unsigned(&r);
			continue;
		}
		offset += step;

		uint32_t nr_lines = read_unsigned(&r), nr_columns = read_unsigned(&r);

		if (!nr_lines && !nr_columns)
			continue;
		line += line ? read_signed(&r) : read_unsigned(&r);
		read_unsigned(&r); /* the column */
		if (r.failed || document > pdb->metadata.nr_rows[METADATA_DOCUMENTS])
			return;
		index_writer_put(
			writer,
			&(struct index_il_line){ method, offset, pdb->documents[document], line },
			sizeof(struct index_il_line));
	}
}

/* Leaves @out empty unless @file is an assembly with a PDB inside. */
static void unpack(struct reader file, struct bytes *out)
{
	uint32_t stamp;
	struct reader packed = debug_entry(file, DEBUG_EMBEDDED, &stamp);
	size_t size = reader_u64(&packed) >> 32, left = reader_left(&packed);

	if (!size || size > MIN(left * MAX_DEFLATE_RATIO, MAX_EMBEDDED_BYTES))
		return;

	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();

	vec_reserve(out, size);
	if (inflater && libdeflate_deflate_decompress(inflater, reader_take(&packed, left), left,
						      out->items, size, NULL) == LIBDEFLATE_SUCCESS)
		out->len = size;
	libdeflate_free_decompressor(inflater);
}

void pdb_write_lines(struct reader file, struct index_writer *writer)
{
	AUTO(bytes) struct bytes unpacked = {};

	unpack(file, &unpacked);

	struct pdb pdb = { unpacked.len ? reader_of(unpacked.items, unpacked.len) : file };

	index_writer_begin(writer, INDEX_STRINGS);
	index_writer_put(writer, "", 1);
	if (!metadata_read_root(pdb.file, &pdb.metadata) ||
	    !metadata_read_tables(part_of(pdb.file, pdb.metadata.tables), &pdb.metadata))
		return;

	uint32_t nr_documents = pdb.metadata.nr_rows[METADATA_DOCUMENTS];
	AUTO(free) uint32_t *documents = xcalloc(nr_documents + 1, sizeof(*documents));

	pdb.documents = documents;
	for (uint32_t row = 1; row <= nr_documents && !writer->code; row++)
		documents[row] = write_document(&pdb, row, writer);
	index_writer_begin(writer, INDEX_IL_LINES);
	for (uint32_t row = 1; row <= pdb.metadata.nr_rows[METADATA_METHOD_LINES]; row++)
		write_method(&pdb, row, writer);
}
