/* Decompresses a section of an ELF file in little memory. */
#pragma once

#include "indexer/elf/elf_file.h"

enum inflate_format {
	INFLATE_ZLIB,
	INFLATE_ZSTD,
};

/* Appends to @fd exactly @size bytes, which @in, a part of @file, must inflate to. */
MUST_CHECK int inflate_to_file(enum inflate_format format, const struct elf_file *file,
			       struct reader in, uint64_t size, int fd, struct error *err);
/* Appends to @out what the xz stream @in holds. False if it is damaged, or over @limit bytes. */
bool inflate_xz(struct reader in, size_t limit, struct bytes *out);
