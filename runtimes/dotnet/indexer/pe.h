/* The headers of a PE file, which is what holds a .NET assembly. */
#pragma once

#include "base/reader.h"

#define PE_MAX_SECTIONS 16
#define PE_MAX_HEADERS 1024 /* bytes */
#define PE_CLI_METADATA 8   /* the offset of the metadata's range in the CLI header */

struct pe_range {
	uint32_t rva, size;
};

struct pe_headers {
	struct pe_range debug, cli;
	size_t nr_sections;
	struct {
		uint32_t rva, size, file_off;
	} sections[PE_MAX_SECTIONS];
};

/* @file need only hold the start of the file. False unless it is an assembly. */
bool pe_read_headers(struct reader file, struct pe_headers *out);
/* Where in the file the byte at @rva is, or 0. */
uint64_t pe_file_off(const struct pe_headers *pe, uint32_t rva);
