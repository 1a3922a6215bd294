/*
 * Reads the records of an ELF file of either class, and gives each in its 64-bit form. All return
 * false, and leave @r failed, if it has too few bytes left.
 */
#pragma once

#include <elf.h>

#include "base/reader.h"

/* Copies the next record as it is. It may be misaligned in the file. */
static inline bool elf_record(struct reader *r, void *out, size_t size)
{
	const uint8_t *bytes = reader_take(r, size);

	if (bytes)
		memcpy(out, bytes, size);
	return bytes;
}

static inline bool elf_is_32_bit(const Elf64_Ehdr *header)
{
	return header->e_ident[EI_CLASS] == ELFCLASS32;
}

/* The size of Elf32_@type or of Elf64_@type. */
#define ELF_SIZE(header, type) (elf_is_32_bit(header) ? sizeof(Elf32_##type) : sizeof(Elf64_##type))

bool elf_read_header(struct reader *r, Elf64_Ehdr *out);
/* @header is their file's. */
bool elf_read_segment(const Elf64_Ehdr *header, struct reader *r, Elf64_Phdr *out);
bool elf_read_section(const Elf64_Ehdr *header, struct reader *r, Elf64_Shdr *out);
bool elf_read_symbol(const Elf64_Ehdr *header, struct reader *r, Elf64_Sym *out);
bool elf_read_dynamic(const Elf64_Ehdr *header, struct reader *r, Elf64_Dyn *out);
bool elf_read_compression(const Elf64_Ehdr *header, struct reader *r, Elf64_Chdr *out);
