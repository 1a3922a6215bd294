#include "runtimes/dotnet/indexer/metadata.h"

#define ROOT_MAGIC 0x424a5342
#define MAX_COLUMNS 9
#define HAS_EXTRA_WORD 0x40
#define BIT(n) (UINT64_C(1) << (n))

/*
 * A column is a row number in the table with its own number, or else one of these. 0 ends a list.
 */
enum column {
	TYPE = 0x02,
	FIELD = 0x04,
	METHOD = 0x06,
	PARAM = 0x08,
	EVENT = 0x14,
	PROPERTY = 0x17,
	MODULE_REF = 0x1a,
	ASSEMBLY_REF = 0x23,
	DOCUMENT = 0x30,
	STRING = 0x40, /* these three are in the order of their bits in heap_sizes */
	GUID,
	BLOB,
	U16,
	U32,
	/* Coded indexes, which choose among several tables. */
	ANY_TYPE,
	HAS_CONSTANT,
	HAS_ATTRIBUTE,
	HAS_MARSHAL,
	HAS_SECURITY,
	MEMBER_PARENT,
	HAS_SEMANTICS,
	ANY_METHOD,
	FORWARDED,
	IMPLEMENTATION,
	ATTRIBUTE_TYPE,
	SCOPE,
};

#define CODED(column) ((column)-U32 - 1)

static const struct {
	uint8_t tag_bits;
	uint64_t tables;
} coded[] = {
	[CODED(ANY_TYPE)] = { 2, BIT(0x01) | BIT(TYPE) | BIT(0x1b) },
	[CODED(HAS_CONSTANT)] = { 2, BIT(FIELD) | BIT(PARAM) | BIT(PROPERTY) },
	[CODED(HAS_ATTRIBUTE)] = { 5, BIT(0x00) | BIT(0x01) | BIT(TYPE) | BIT(FIELD) | BIT(METHOD) |
					      BIT(PARAM) | BIT(0x09) | BIT(0x0a) | BIT(0x0e) |
					      BIT(0x11) | BIT(EVENT) | BIT(PROPERTY) |
					      BIT(MODULE_REF) | BIT(0x1b) | BIT(0x20) |
					      BIT(ASSEMBLY_REF) | BIT(0x26) | BIT(0x27) |
					      BIT(0x28) | BIT(0x2a) | BIT(0x2b) | BIT(0x2c) },
	[CODED(HAS_MARSHAL)] = { 1, BIT(FIELD) | BIT(PARAM) },
	[CODED(HAS_SECURITY)] = { 2, BIT(TYPE) | BIT(METHOD) | BIT(0x20) },
	[CODED(MEMBER_PARENT)] = { 3, BIT(0x01) | BIT(TYPE) | BIT(METHOD) | BIT(MODULE_REF) |
					      BIT(0x1b) },
	[CODED(HAS_SEMANTICS)] = { 1, BIT(EVENT) | BIT(PROPERTY) },
	[CODED(ANY_METHOD)] = { 1, BIT(METHOD) | BIT(0x0a) },
	[CODED(FORWARDED)] = { 1, BIT(FIELD) | BIT(METHOD) },
	[CODED(IMPLEMENTATION)] = { 2, BIT(ASSEMBLY_REF) | BIT(0x26) | BIT(0x27) },
	[CODED(ATTRIBUTE_TYPE)] = { 3, BIT(METHOD) | BIT(0x0a) },
	[CODED(SCOPE)] = { 2, BIT(0x00) | BIT(0x01) | BIT(MODULE_REF) | BIT(ASSEMBLY_REF) },
};

/* Tables lie end to end, so finding one takes the size of all before it. A PDB has only its own. */
static const uint8_t columns[METADATA_NR_TABLES][MAX_COLUMNS + 1] = {
	[0x00] = { U16, STRING, GUID, GUID, GUID },			  /* Module */
	[0x01] = { SCOPE, STRING, STRING },				  /* TypeRef */
	[0x02] = { U32, STRING, STRING, ANY_TYPE, FIELD, METHOD },	  /* TypeDef */
	[0x03] = { FIELD },						  /* FieldPtr */
	[0x04] = { U16, STRING, BLOB },					  /* Field */
	[0x05] = { METHOD },						  /* MethodPtr */
	[0x06] = { U32, U16, U16, STRING, BLOB, PARAM },		  /* MethodDef */
	[0x07] = { PARAM },						  /* ParamPtr */
	[0x08] = { U16, U16, STRING },					  /* Param */
	[0x09] = { TYPE, ANY_TYPE },					  /* InterfaceImpl */
	[0x0a] = { MEMBER_PARENT, STRING, BLOB },			  /* MemberRef */
	[0x0b] = { U16, HAS_CONSTANT, BLOB },				  /* Constant */
	[0x0c] = { HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB },		  /* CustomAttribute */
	[0x0d] = { HAS_MARSHAL, BLOB },					  /* FieldMarshal */
	[0x0e] = { U16, HAS_SECURITY, BLOB },				  /* DeclSecurity */
	[0x0f] = { U16, U32, TYPE },					  /* ClassLayout */
	[0x10] = { U32, FIELD },					  /* FieldLayout */
	[0x11] = { BLOB },						  /* StandAloneSig */
	[0x12] = { TYPE, EVENT },					  /* EventMap */
	[0x13] = { EVENT },						  /* EventPtr */
	[0x14] = { U16, STRING, ANY_TYPE },				  /* Event */
	[0x15] = { TYPE, PROPERTY },					  /* PropertyMap */
	[0x16] = { PROPERTY },						  /* PropertyPtr */
	[0x17] = { U16, STRING, BLOB },					  /* Property */
	[0x18] = { U16, METHOD, HAS_SEMANTICS },			  /* MethodSemantics */
	[0x19] = { TYPE, ANY_METHOD, ANY_METHOD },			  /* MethodImpl */
	[0x1a] = { STRING },						  /* ModuleRef */
	[0x1b] = { BLOB },						  /* TypeSpec */
	[0x1c] = { U16, FORWARDED, STRING, MODULE_REF },		  /* ImplMap */
	[0x1d] = { U32, FIELD },					  /* FieldRVA */
	[0x1e] = { U32, U32 },						  /* EncLog */
	[0x1f] = { U32 },						  /* EncMap */
	[0x20] = { U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING },  /* Assembly */
	[0x21] = { U32 },						  /* AssemblyProcessor */
	[0x22] = { U32, U32, U32 },					  /* AssemblyOS */
	[0x23] = { U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB }, /* AssemblyRef */
	[0x24] = { U32, ASSEMBLY_REF },					  /* AssemblyRefProcessor */
	[0x25] = { U32, U32, U32, ASSEMBLY_REF },			  /* AssemblyRefOS */
	[0x26] = { U32, STRING, BLOB },					  /* File */
	[0x27] = { U32, U32, STRING, STRING, IMPLEMENTATION },		  /* ExportedType */
	[0x28] = { U32, U32, STRING, IMPLEMENTATION },			  /* ManifestResource */
	[0x29] = { TYPE, TYPE },					  /* NestedClass */
	[0x30] = { BLOB, GUID, BLOB, GUID },				  /* Document */
	[0x31] = { DOCUMENT, BLOB }, /* MethodDebugInformation */
};

static uint32_t width_of(const struct metadata *metadata, uint8_t column)
{
	if (column < STRING)
		return metadata->nr_rows[column] > UINT16_MAX ? 4 : 2;
	if (column <= BLOB)
		return metadata->heap_sizes >> (column - STRING) & 1 ? 4 : 2;
	if (column <= U32)
		return column == U32 ? 4 : 2;
	for (uint64_t left = coded[CODED(column)].tables; left; left &= left - 1)
		if (metadata->nr_rows[__builtin_ctzll(left)] >>
		    (16 - coded[CODED(column)].tag_bits))
			return 4;
	return 2;
}

bool metadata_read_root(struct reader root, struct metadata *out)
{
	*out = (struct metadata){};
	if (reader_u32(&root) != ROOT_MAGIC)
		return false;
	reader_take(&root, 8);
	reader_take(&root, reader_u32(&root)); /* the version's text */
	reader_u16(&root);
	for (uint16_t left = reader_u16(&root); left && !root.failed; left--) {
		struct metadata_extent stream = { .offset = reader_u32(&root) };

		stream.size = reader_u32(&root);

		const char *name = reader_str(&root) ?: "";

		reader_take(&root, -root.pos % 4);
		if (strcmp(name, "#~") == 0 || strcmp(name, "#-") == 0)
			out->tables = stream;
		else if (strcmp(name, "#Strings") == 0)
			out->strings = stream;
		else if (strcmp(name, "#Blob") == 0)
			out->blobs = stream;
		else if (strcmp(name, "#Pdb") == 0)
			out->pdb = stream;
	}
	return !root.failed && out->tables.size;
}

bool metadata_read_tables(struct reader head, struct metadata *metadata)
{
	reader_take(&head, 6);
	metadata->heap_sizes = reader_u8(&head);
	reader_u8(&head);

	uint64_t present = reader_u64(&head);

	reader_u64(&head); /* which are sorted */
	for (; present; present &= present - 1) {
		uint32_t nr_rows = reader_u32(&head);

		if (__builtin_ctzll(present) < METADATA_NR_TABLES)
			metadata->nr_rows[__builtin_ctzll(present)] = nr_rows;
	}
	reader_take(&head, metadata->heap_sizes & HAS_EXTRA_WORD ? 4 : 0);

	uint64_t used = head.pos;

	for (size_t i = 0; i < METADATA_NR_TABLES; i++) {
		struct metadata_extent *row = &metadata->first_rows[i];

		*row = (struct metadata_extent){ metadata->tables.offset + used };
		for (const uint8_t *column = columns[i]; *column; column++)
			row->size += width_of(metadata, *column);
		used += (uint64_t)row->size * metadata->nr_rows[i];
	}
	return !head.failed && used <= metadata->tables.size;
}

struct metadata_extent metadata_cell(const struct metadata *metadata, enum metadata_table table,
				     uint32_t row, unsigned int column)
{
	struct metadata_extent first = metadata->first_rows[table];
	uint64_t offset = first.offset + (uint64_t)first.size * (row - 1);

	if (row - 1 >= metadata->nr_rows[table])
		return (struct metadata_extent){};
	for (unsigned int i = 0; i < column; i++)
		offset += width_of(metadata, columns[table][i]);
	return (struct metadata_extent){ offset, width_of(metadata, columns[table][column]) };
}
