/*
 * The DWARF sections that we need of one file, as an ELF image for libdw. Given the file itself,
 * libdw would inflate every section onto the heap, and look for the files that it names. Here
 * sections are inflated into a scratch file, so all of the image is memory that can be reclaimed.
 */
#pragma once

#include <libelf.h>

#include "indexer/elf/elf_file.h"

/* What one file may inflate to, as a multiple of its size. Real DWARF stays under 10. */
#define DWARF_MAX_INFLATION 64

enum dwarf_section {
	DWARF_INFO,
	DWARF_ABBREV,
	DWARF_STR,
	DWARF_STR_OFFSETS,
	DWARF_ADDR,
	DWARF_RANGES,
	DWARF_RNGLISTS,
	DWARF_LINE,
	DWARF_LINE_STR,
	NR_DWARF_SECTIONS,
};

struct dwarf_image {
	uint8_t *data;
	size_t size;
	Elf *elf;
	struct reader sections[NR_DWARF_SECTIONS];
};

struct dwarf_scratch {
	int fd;	       /* written from its current position on */
	uint64_t room; /* bytes left */
};

/* The header of a section under its plain or its .zdebug name, or NULL if it has no bytes. */
const Elf64_Shdr *dwarf_image_find(const struct elf_file *file, enum dwarf_section which);
/* Borrows @fd for the call. Needs dwarf_image_fini() after a failure too. */
MUST_CHECK int dwarf_image_init(struct dwarf_image *image, int fd, struct dwarf_scratch *scratch,
				struct error *err);
/* Takes the pages read so far out of our resident memory. Accepts all zeroes, as does _fini. */
void dwarf_image_release(const struct dwarf_image *image);
void dwarf_image_fini(struct dwarf_image *image);

static inline void cleanup_dwarf_image(struct dwarf_image *image)
{
	dwarf_image_fini(image);
}
