/* Each input as a portable PDB, or as an assembly that links to one or has one inside. */
#include "base/alloc.h"
#include "objfile/index/index.h"
#include "runtimes/dotnet/indexer/pdb.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/dotnet_fixture.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = fuzz_file("", 0);
	AUTO(free) struct index_writer *writer = index_writer_new(fd, 1 << 20);
	AUTO(index) struct index *index = NULL;
	struct pdb_link link;
	struct error err;

	if (pdb_read_link(reader_of(data, size), &link))
		fuzz_touch(link.name);
	pdb_write_lines(reader_of(data, size), writer);
	if (index_writer_finish(writer, &err) < 0)
		return;
	FUZZ_CHECK(index_open(fd, &index, &err) == 0);
	for (uint32_t method = 0; method < 4; method++) {
		struct index_frame frame = { .file = "" };

		index_il_line(index, method, 8, &frame);
		fuzz_touch(frame.file);
	}
}

struct assembly_with_pdb {
	uint32_t dos[16], coff[6], optional[56], section[10], entries[2][7];
	char codeview[40];
	uint8_t unused[3], packed[8]; /* a mark, and the size */
	uint8_t block_type;	      /* a deflate block that is stored as it is */
	uint16_t block_size[2];
	struct fixture_pdb pdb;
};

#define AT(field) offsetof(struct assembly_with_pdb, field)

void fuzz_seeds(void)
{
	struct assembly_with_pdb file = {
		.dos = { 0x5a4d, [15] = AT(coff) },
		.coff = { 0x4550, 1 << 16, [5] = sizeof(file.optional) },
		.optional = { 0x10b, [36] = AT(entries), sizeof(file.entries), [52] = 1 },
		.section = { [4] = sizeof(file) },
		.entries = { { [2] = 0x504d << 16, 2, sizeof(file.codeview), 0, AT(codeview) },
			     { [3] = 17, sizeof(file) - AT(packed), 0, AT(packed) } },
		.codeview = "RSDS0123456789abcdef0123C:\\b/Shop.pdb",
		.packed = { 'M', 'P', 'D', 'B', sizeof(file.pdb) },
		.block_type = 1,
		.block_size = { sizeof(file.pdb), (uint16_t) ~sizeof(file.pdb) },
		.pdb = fixture_pdb(),
	};

	fuzz_seed(&file, sizeof(file));
	fuzz_seed(&file.pdb, sizeof(file.pdb));
}
