#include "runtimes/dotnet/indexer/pe.h"

#define DOS_MAGIC 0x5a4d
#define DOS_NEXT_HEADER 0x3c
#define PE_MAGIC 0x4550
#define PE_32_BIT 0x10b
#define DIRECTORY_DEBUG 6
#define DIRECTORY_CLI 14
#define SECTION_SIZE 40

static struct pe_range directory(struct reader optional, unsigned int nth)
{
	struct pe_range range;

	reader_seek(&optional, (reader_u16(&optional) == PE_32_BIT ? 96 : 112) + 8 * nth);
	range.rva = reader_u32(&optional);
	range.size = reader_u32(&optional);
	return range;
}

bool pe_read_headers(struct reader file, struct pe_headers *out)
{
	if (reader_u16(&file) != DOS_MAGIC)
		return false;
	reader_seek(&file, DOS_NEXT_HEADER);
	reader_seek(&file, reader_u32(&file));
	if (reader_u32(&file) != PE_MAGIC)
		return false;
	reader_u16(&file); /* the machine */

	size_t nr_sections = reader_u16(&file);

	reader_take(&file, 12);

	uint16_t optional_size = reader_u16(&file);

	reader_u16(&file);

	struct reader optional = reader_sub(&file, optional_size);

	out->debug = directory(optional, DIRECTORY_DEBUG);
	out->cli = directory(optional, DIRECTORY_CLI);
	out->nr_sections = MIN(nr_sections, PE_MAX_SECTIONS);
	for (size_t i = 0; i < out->nr_sections; i++) {
		struct reader section = reader_sub(&file, SECTION_SIZE);

		reader_take(&section, 12); /* its name, and its size in memory */
		out->sections[i].rva = reader_u32(&section);
		out->sections[i].size = reader_u32(&section);
		out->sections[i].file_off = reader_u32(&section);
	}
	return !file.failed && out->cli.rva;
}

uint64_t pe_file_off(const struct pe_headers *pe, uint32_t rva)
{
	for (size_t i = 0; i < pe->nr_sections; i++)
		if (rva - pe->sections[i].rva < pe->sections[i].size)
			return (uint64_t)pe->sections[i].file_off + (rva - pe->sections[i].rva);
	return 0;
}
