/*
 * A checked view of an ELF file's segments and sections. Only the program headers must be sound:
 * the loader ignores the section headers, so a running program can have any or none.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "indexer/elf/elf_records.h"

/* Executable bytes. They are all in the file, and in its first 4 GiB. */
struct elf_code {
	uint64_t vaddr;
	uint32_t file_off, size;
};

struct elf_file {
	const uint8_t *data;
	size_t size;
	bool on_heap;
	Elf64_Ehdr header;
	VEC(Elf64_Phdr) segments;
	VEC(Elf64_Shdr) sections;
	VEC(struct elf_code) code;
};

/* Whether @fd has, at @offset, the header of a program or library for this machine. Or -errno. */
int elf_file_starts_at(int fd, uint64_t offset, Elf64_Ehdr *header);
/* Maps @fd, which is borrowed for the call. Needs elf_file_fini() after a failure too. */
MUST_CHECK int elf_file_init(struct elf_file *elf, int fd, struct error *err);
/* The same for a file of debug information, of which only the sections are read. */
MUST_CHECK int elf_file_init_debug(struct elf_file *elf, int fd, struct error *err);
/* The same for one that was unpacked from another file. Takes what @bytes holds. */
MUST_CHECK int elf_file_init_embedded(struct elf_file *elf, struct bytes *bytes, struct error *err);
/* Maps a file of any format. In @elf, which starts as all zeroes, it sets `data` and `size`. */
MUST_CHECK int elf_file_map(struct elf_file *elf, int fd, struct error *err);
/* Takes the pages read so far out of our resident memory. Pointers into them stay good. */
void elf_file_release(const struct elf_file *elf);
void elf_file_fini(struct elf_file *elf);

/* Each of these readers is empty if the bytes are not in the file. */
struct reader elf_file_bytes(const struct elf_file *elf, uint64_t file_off, uint64_t size);
struct reader elf_file_contents(const struct elf_file *elf, const Elf64_Shdr *section);
/* From @vaddr to the end of its segment. */
struct reader elf_file_at(const struct elf_file *elf, uint64_t vaddr);
/* Inflates a compressed section into @buffer; any other is read in place. */
struct reader elf_file_inflate(const struct elf_file *elf, const Elf64_Shdr *section,
			       struct bytes *buffer);

/* NULL if there is none. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *elf, uint32_t type);
const Elf64_Shdr *elf_file_section(const struct elf_file *elf, const char *name);
const Elf64_Shdr *elf_file_section_at(const struct elf_file *elf, uint64_t number);
/* The value of a dynamic tag, or 0. */
uint64_t elf_file_dynamic(const struct elf_file *elf, int64_t tag);
/* False for a library, and for a PIE from an old linker. */
bool elf_file_is_program(const struct elf_file *elf);
/* The part of @size bytes at @vaddr that is code. Its size is 0 if @vaddr is not. */
struct elf_code elf_file_code(const struct elf_file *elf, uint64_t vaddr, uint64_t size);
/* Writes hex, or "" if there is no build-id or it does not fit. */
void elf_file_build_id(const struct elf_file *elf, char *out, size_t size);

/* The string at @offset of a string table, or "". */
const char *elf_string(struct reader table, uint64_t offset);

static inline void cleanup_elf_file(struct elf_file *elf)
{
	elf_file_fini(elf);
}
