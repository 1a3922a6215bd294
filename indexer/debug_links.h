/* What an ELF file says of its debug information: what it has, and which files have the rest. */
#pragma once

#include <limits.h>

#include "indexer/elf/elf_file.h"
#include "objfile/index/format.h"

#define BUILD_ID_SIZE (2 * INDEX_MAX_BUILD_ID + 1)

/* It crosses out of the sandbox as bytes. Strings are "" where the file has none. */
struct debug_links {
	char build_id[BUILD_ID_SIZE];
	char debug_name[NAME_MAX + 1]; /* .gnu_debuglink */
	uint32_t debug_crc;
	char shared_path[PATH_MAX]; /* .gnu_debugaltlink, which dwz writes */
	char shared_build_id[BUILD_ID_SIZE];
	uint32_t crc; /* of the whole file, if it was asked for */
	uint8_t has_symbols, has_dwarf;
};

void debug_links_parse(const struct elf_file *elf, struct debug_links *out);
/* Parses @fd in the sandbox, and returns only strings that are safe to put in a path. */
MUST_CHECK int debug_links_read(int fd, bool with_crc, uint32_t limit_ms, struct debug_links *out,
				struct error *err);
