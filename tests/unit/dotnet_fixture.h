/*
 * A portable PDB, and a .NET process in one page, for the unit tests and the fuzzers. The process
 * has one method from the JIT, Shop.Cart.Till.Total, which is the second of its assembly.
 */
#pragma once

#include "runtimes/dotnet/dotnet.h"

#define FIXTURE_BASE 0x10000
#define FIXTURE_AT(field) (FIXTURE_BASE + offsetof(struct dotnet_page, field))
#define FIXTURE_METHOD_OFF 8 /* in `code` */
#define FIXTURE_METHOD_SIZE 600

struct fixture_stream {
	uint32_t offset, size;
	char name[8];
};

struct fixture_root {
	uint32_t magic, unused[2], version_size;
	uint16_t flags, nr_streams;
};

struct fixture_tables {
	uint32_t unused[2], present[2], sorted[2];
};

struct fixture_pdb {
	struct fixture_root root;
	struct fixture_stream id_stream, blob_stream;
	uint32_t tables_offset, tables_size;
	char tables_name[4];
	uint8_t id[20];
	struct fixture_tables tables;
	uint32_t nr_rows[2];
	uint16_t documents[4], methods[2][2];
	uint8_t blobs[48];
};

static inline struct fixture_pdb fixture_pdb(void)
{
	return (struct fixture_pdb){
		{ 0x424a5342, .nr_streams = 3 },
		{ offsetof(struct fixture_pdb, id), 20, "#Pdb" },
		{ offsetof(struct fixture_pdb, blobs), 48, "#Blob" },
		offsetof(struct fixture_pdb, tables),
		48,
		"#~",
		.id = { 0xab, [19] = 0xcd },
		.tables.present = { 0, 3 << 16 },
		.nr_rows = { 1, 2 },
		.documents = { 13 },
		.methods = { { 0, 0 }, { 1, 18 } },
		.blobs = "\0\3src\7Cart.cs"
			 "\4/\0\1\5"	    /* at 13: the path's three parts */
			 "\x14\0"	    /* at 18: the sequence points */
			 "\0\0\5\x81\x2c\1" /* IL offset 0 is on line 300 */
			 "\4\0\0"	    /* 4 is hidden */
			 "\4\0\5\6\0"	    /* 8 is three lines on */
			 "\4\0\5\x7d\0",    /* 12 is two lines back */
	};
}

struct fixture_metadata {
	struct fixture_root root;
	uint32_t strings_offset, strings_size;
	char strings_name[12];
	uint32_t tables_offset, tables_size;
	char tables_name[4];
	struct fixture_tables tables;
	uint32_t nr_rows[3];
	uint16_t types[2][7], methods[2][7], nested[2];
	char strings[32];
};

/* A PE file, laid out by its sections. */
struct fixture_image {
	uint32_t dos[16], coff[6], optional[56], cli[4];
	struct fixture_metadata metadata;
};

struct dotnet_page {
	uint8_t code[1024];
	uint32_t nibbles[4];
	uint64_t levels[5], fragment[4], section[6], heap[6];
	uint64_t header[4];
	uint32_t nr_functions;
	struct dotnet_function function;
	uint8_t unwind_info[16], debug_info[16];
	uint64_t chunk[3], method[2], table[4], module[2], assembly[2], pe_image[2], layout[3];
	struct fixture_image image;
	uint8_t rest[2048];
};

static const struct dotnet fixture_dotnet = {
	{ FIXTURE_AT(levels), .module_assembly = 8, .image_layout = 8, .method_name = 8 },
	.release = 9,
};

static inline struct fixture_image fixture_image(void)
{
	return (struct fixture_image){
		.dos = { 0x5a4d, [15] = offsetof(struct fixture_image, coff) },
		.coff = { 0x4550, [5] = sizeof(uint32_t[56]) },
		.optional = { 0x10b, [52] = offsetof(struct fixture_image, cli) },
		.cli = { [2] = offsetof(struct fixture_image, metadata), sizeof(struct fixture_metadata) },
		.metadata = {
			{ 0x424a5342, .nr_streams = 2 },
			offsetof(struct fixture_metadata, strings), 32, "#Strings",
			offsetof(struct fixture_metadata, tables), 96, "#~",
			.tables.present = { 1 << 2 | 1 << 6, 1 << 9 },
			.nr_rows = { 2, 2, 1 },
			.types = { { [2] = 6, 1, [6] = 1 }, { [2] = 11, 0, [6] = 2 } },
			.methods = { { [4] = 22 }, { [4] = 16 } },
			.nested = { 2, 1 },
			.strings = "\0Shop\0Cart\0Till\0Total\0Add",
		},
	};
}

static inline struct dotnet_page fixture_page(void)
{
	struct dotnet_page page = {
		.nibbles = { (FIXTURE_METHOD_OFF / 4 + 1u) << 28 },
		.levels = { FIXTURE_AT(levels[1]), FIXTURE_AT(levels[2]), FIXTURE_AT(levels[3]),
			    FIXTURE_AT(levels[4]), FIXTURE_AT(fragment) },
		.fragment = { 0, FIXTURE_BASE, FIXTURE_AT(nibbles), FIXTURE_AT(section) },
		.section = { FIXTURE_BASE, 0, 2, [5] = FIXTURE_AT(heap) },
		.heap = { [4] = FIXTURE_BASE, FIXTURE_AT(nibbles) },
		.header = { FIXTURE_AT(debug_info), [3] = FIXTURE_AT(method) },
		.nr_functions = 1,
		.function = { FIXTURE_METHOD_OFF, FIXTURE_METHOD_OFF + FIXTURE_METHOD_SIZE,
			      offsetof(struct dotnet_page, unwind_info) },
		/* push rbp; push r15; sub rsp, 24 */
		.unwind_info = { 1, 7, 3, 0, 7, 0x22, 3, 0xf0, 1, 0x50 },
		/* Two bounds: the prologue at 0, and IL offset 8 at 7. */
		.debug_info = { 0, 0x04, 0x02, 0x01, 0x97, 0x03 },
		.chunk = { FIXTURE_AT(table) },
		.method = { 2 },
		.table = { [3] = FIXTURE_AT(module) },
		.module = { 0, FIXTURE_AT(assembly) },
		.assembly = { 0, FIXTURE_AT(pe_image) },
		.pe_image = { 0, FIXTURE_AT(layout) },
		.layout = { 0, FIXTURE_AT(image), UINT64_C(1) << 32 },
		.image = fixture_image(),
	};

	memcpy(page.code, &(uint64_t){ FIXTURE_AT(header) }, sizeof(uint64_t));
	return page;
}

_Static_assert(sizeof(struct dotnet_page) <= TARGET_READER_PAGE, "it must fit one page");
