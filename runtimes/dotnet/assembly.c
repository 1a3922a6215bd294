#include "runtimes/dotnet/assembly.h"

#include "base/hash.h"
#include "runtimes/dotnet/indexer/pe.h"

#define MAX_NESTING 16

enum column {
	TYPE_NAME = 1,
	TYPE_NAMESPACE = 2,
	TYPE_FIRST_METHOD = 5,
	METHOD_NAME = 3,
	NESTED_TYPE = 0,
	NESTED_IN = 1,
};

bool assembly_open(struct assembly *out, struct target_reader *r, uint64_t base, bool is_mapped)
{
	uint8_t bytes[PE_MAX_HEADERS];
	struct pe_headers pe;

	if (!target_read(r, base, bytes, sizeof(bytes)) ||
	    !pe_read_headers(reader_of(bytes, sizeof(bytes)), &pe))
		return false;

	uint64_t cli = base + (is_mapped ? pe.cli.rva : pe_file_off(&pe, pe.cli.rva));
	uint32_t rva = target_u32(r, cli + PE_CLI_METADATA);
	size_t size = target_u32(r, cli + PE_CLI_METADATA + sizeof(rva));

	out->stamp = hash_bytes(bytes, sizeof(bytes), 0);
	out->root = base + (is_mapped ? rva : pe_file_off(&pe, rva));
	size = MIN(size, METADATA_MAX_HEADER);
	if (!target_read(r, out->root, bytes, size) ||
	    !metadata_read_root(reader_of(bytes, size), &out->metadata))
		return false;
	size = MIN(out->metadata.tables.size, METADATA_MAX_HEADER);
	/* With that table, which only an edit makes, a type's methods would not be adjacent. */
	return target_read(r, out->root + out->metadata.tables.offset, bytes, size) &&
	       metadata_read_tables(reader_of(bytes, size), &out->metadata) &&
	       !out->metadata.nr_rows[METADATA_METHOD_POINTERS];
}

static uint32_t cell(const struct assembly *assembly, struct target_reader *r,
		     enum metadata_table table, uint32_t row, enum column column)
{
	struct metadata_extent at = metadata_cell(&assembly->metadata, table, row, column);

	return (uint32_t)target_uint(r, assembly->root + at.offset, at.size);
}

/* The last row whose value in a sorted column is at most @value, or 0. */
static uint32_t search(const struct assembly *assembly, struct target_reader *r,
		       enum metadata_table table, enum column column, uint32_t value)
{
	uint32_t low = 0;

	for (uint32_t high = assembly->metadata.nr_rows[table]; low < high;) {
		uint32_t middle = high - (high - low) / 2;

		if (cell(assembly, r, table, middle, column) <= value)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

/* Adds one part of a name, after a dot. An empty part adds nothing. */
static void append(const struct assembly *assembly, struct target_reader *r, uint32_t string,
		   char name[ASSEMBLY_MAX_NAME])
{
	size_t len = strlen(name), start = len ? len + 1 : 0;

	r->failed |= string >= assembly->metadata.strings.size;
	if (start < ASSEMBLY_MAX_NAME &&
	    *target_string(r, assembly->root + assembly->metadata.strings.offset + string,
			   name + start, ASSEMBLY_MAX_NAME - start) &&
	    len)
		name[len] = '.';
}

bool assembly_name_method(const struct assembly *assembly, struct target_reader *r, uint32_t method,
			  char name[ASSEMBLY_MAX_NAME])
{
	uint32_t types[MAX_NESTING]; /* innermost first */
	size_t depth = 0;

	if (method - 1 >= assembly->metadata.nr_rows[METADATA_METHODS])
		return false;
	for (uint32_t type = search(assembly, r, METADATA_TYPES, TYPE_FIRST_METHOD, method);
	     type && depth < MAX_NESTING;) {
		uint32_t row = search(assembly, r, METADATA_NESTED, NESTED_TYPE, type);

		types[depth++] = type;
		type = cell(assembly, r, METADATA_NESTED, row, NESTED_TYPE) == type ?
			       cell(assembly, r, METADATA_NESTED, row, NESTED_IN) :
			       0;
	}
	name[0] = '\0';
	while (depth--) {
		append(assembly, r, cell(assembly, r, METADATA_TYPES, types[depth], TYPE_NAMESPACE),
		       name);
		append(assembly, r, cell(assembly, r, METADATA_TYPES, types[depth], TYPE_NAME),
		       name);
	}
	append(assembly, r, cell(assembly, r, METADATA_METHODS, method, METHOD_NAME), name);
	return !r->failed && name[0];
}
