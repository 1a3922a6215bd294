#include "indexer/elf/elf_file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "bpf/abi/arch.h"
#include "objfile/index/pages.h"

#define MAX_SEGMENTS 1024 /* about what the kernel will load */
#define MAX_INFLATED (128u << 20)

static bool is_for_this_machine(const Elf64_Ehdr *header)
{
	return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_machine != EM_NONE &&
	       header->e_machine ==
		       (elf_is_32_bit(header) ? ARCH_ELF_MACHINE_32 : ARCH_ELF_MACHINE) &&
	       (elf_is_32_bit(header) || header->e_ident[EI_CLASS] == ELFCLASS64);
}

static bool read_native_header(struct reader r, Elf64_Ehdr *header)
{
	return elf_read_header(&r, header) && is_for_this_machine(header) &&
	       (header->e_type == ET_EXEC || header->e_type == ET_DYN);
}

int elf_file_starts_at(int fd, uint64_t offset, Elf64_Ehdr *header)
{
	uint8_t bytes[sizeof(*header)];
	ssize_t got = pread(fd, bytes, sizeof(bytes), (off_t)offset);

	return got < 0 ? -errno : read_native_header(reader_of(bytes, (size_t)got), header);
}

static void add_code(struct elf_file *elf, const Elf64_Phdr *segment)
{
	uint64_t limit = MIN(elf->size, UINT32_MAX);

	if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || !segment->p_filesz ||
	    segment->p_offset >= limit)
		return;

	uint32_t size = (uint32_t)MIN(segment->p_filesz, limit - segment->p_offset);

	if (segment->p_vaddr <= UINT64_MAX - size)
		vec_push(&elf->code,
			 (struct elf_code){ segment->p_vaddr, (uint32_t)segment->p_offset, size });
}

int elf_file_map(struct elf_file *elf, int fd, struct error *err)
{
	/* Not fstat(): libc makes it a call that also takes a path, which the sandbox refuses. */
	off_t size = lseek(fd, 0, SEEK_END);

	if (size <= 0)
		return size < 0 ? error_set(err, -errno, "measure file") : 0;

	void *data = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (data == MAP_FAILED)
		return error_set(err, -errno, "map file");
	elf->data = data;
	elf->size = (size_t)size;
	pages_track(data, elf->size);
	return 0;
}

static void read_sections(struct elf_file *elf)
{
	const Elf64_Ehdr *header = &elf->header;
	struct reader r =
		elf_file_bytes(elf, header->e_shoff, header->e_shnum * ELF_SIZE(header, Shdr));

	if (header->e_shentsize != ELF_SIZE(header, Shdr))
		return;
	for (Elf64_Shdr section; elf_read_section(header, &r, &section);)
		vec_push(&elf->sections, section);
}

int elf_file_init(struct elf_file *elf, int fd, struct error *err)
{
	*elf = (struct elf_file){ 0 };
	if (elf_file_map(elf, fd, err) < 0)
		return error_code(err);

	struct reader r = reader_of(elf->data, elf->size);
	const Elf64_Ehdr *header = &elf->header;

	if (!read_native_header(r, &elf->header))
		return error_msg(err, -ENOEXEC, "not an ELF program or library for this machine");

	r = elf_file_bytes(elf, header->e_phoff, header->e_phnum * ELF_SIZE(header, Phdr));
	if (!r.len || header->e_phentsize != ELF_SIZE(header, Phdr) ||
	    header->e_phnum > MAX_SEGMENTS)
		return error_msg(err, -EBADMSG, "the ELF program headers are damaged");
	for (Elf64_Phdr segment; elf_read_segment(header, &r, &segment);) {
		vec_push(&elf->segments, segment);
		add_code(elf, &segment);
	}
	read_sections(elf);
	return 0;
}

static int read_debug_headers(struct elf_file *elf, struct error *err)
{
	struct reader r = reader_of(elf->data, elf->size);

	if (!elf_read_header(&r, &elf->header) || !is_for_this_machine(&elf->header))
		return error_msg(err, -ENOEXEC, "not an ELF file for this machine");
	read_sections(elf);
	return 0;
}

int elf_file_init_debug(struct elf_file *elf, int fd, struct error *err)
{
	*elf = (struct elf_file){ 0 };
	return elf_file_map(elf, fd, err) < 0 ? error_code(err) : read_debug_headers(elf, err);
}

int elf_file_init_embedded(struct elf_file *elf, struct bytes *bytes, struct error *err)
{
	*elf = (struct elf_file){ .size = bytes->len, .on_heap = true };
	elf->data = TAKE(bytes->items);
	vec_fini(bytes);
	return read_debug_headers(elf, err);
}

void elf_file_release(const struct elf_file *elf)
{
	if (!elf->on_heap)
		madvise((void *)elf->data, elf->size, MADV_DONTNEED);
}

void elf_file_fini(struct elf_file *elf)
{
	if (elf->on_heap) {
		free((void *)elf->data);
	} else if (elf->data) {
		pages_forget(elf->data);
		munmap((void *)elf->data, elf->size);
	}
	vec_fini(&elf->segments);
	vec_fini(&elf->sections);
	vec_fini(&elf->code);
}

struct reader elf_file_bytes(const struct elf_file *elf, uint64_t file_off, uint64_t size)
{
	struct reader r = reader_of(elf->data, elf->size);

	reader_seek(&r, file_off);
	return reader_sub(&r, size);
}

struct reader elf_file_contents(const struct elf_file *elf, const Elf64_Shdr *section)
{
	if (!section || section->sh_type == SHT_NOBITS)
		return reader_of(NULL, 0);
	return elf_file_bytes(elf, section->sh_offset, section->sh_size);
}

struct reader elf_file_at(const struct elf_file *elf, uint64_t vaddr)
{
	vec_for_each(segment, &elf->segments) {
		uint64_t skip = vaddr - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && skip < segment->p_filesz)
			return elf_file_bytes(elf, segment->p_offset + skip,
					      segment->p_filesz - skip);
	}
	return reader_of(NULL, 0);
}

struct reader elf_file_inflate(const struct elf_file *elf, const Elf64_Shdr *section,
			       struct bytes *buffer)
{
	struct reader r = elf_file_contents(elf, section);
	Elf64_Chdr header;

	if (!section || !(section->sh_flags & SHF_COMPRESSED))
		return r;
	if (!elf_read_compression(&elf->header, &r, &header) ||
	    header.ch_type != ELFCOMPRESS_ZLIB || header.ch_size > MAX_INFLATED)
		return reader_of(NULL, 0);

	uLongf size = header.ch_size;

	vec_reserve(buffer, size);
	if (uncompress(buffer->items, &size, r.data + r.pos, reader_left(&r)) != Z_OK)
		return reader_of(NULL, 0);
	return reader_of(buffer->items, size);
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *elf, uint32_t type)
{
	vec_for_each(segment, &elf->segments) {
		if (segment->p_type == type)
			return segment;
	}
	return NULL;
}

const Elf64_Shdr *elf_file_section_at(const struct elf_file *elf, uint64_t number)
{
	return number < elf->sections.len ? &elf->sections.items[number] : NULL;
}

const Elf64_Shdr *elf_file_section(const struct elf_file *elf, const char *name)
{
	struct reader names =
		elf_file_contents(elf, elf_file_section_at(elf, elf->header.e_shstrndx));

	vec_for_each(section, &elf->sections) {
		if (strcmp(elf_string(names, section->sh_name), name) == 0)
			return section;
	}
	return NULL;
}

uint64_t elf_file_dynamic(const struct elf_file *elf, int64_t tag)
{
	const Elf64_Phdr *segment = elf_file_segment(elf, PT_DYNAMIC);

	if (!segment)
		return 0;

	struct reader r = elf_file_bytes(elf, segment->p_offset, segment->p_filesz);

	for (Elf64_Dyn entry;
	     elf_read_dynamic(&elf->header, &r, &entry) && entry.d_tag != DT_NULL;) {
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	}
	return 0;
}

struct elf_code elf_file_code(const struct elf_file *elf, uint64_t vaddr, uint64_t size)
{
	vec_for_each(code, &elf->code) {
		uint64_t skip = vaddr - code->vaddr;

		if (skip < code->size)
			return (struct elf_code){ vaddr, code->file_off + (uint32_t)skip,
						  (uint32_t)MIN(size, code->size - skip) };
	}
	return (struct elf_code){ 0 };
}

static struct reader find_build_id(struct reader notes, uint64_t align)
{
	align = align == 8 ? 8 : 4;
	for (Elf64_Nhdr note; elf_record(&notes, &note, sizeof(note));) {
		const uint8_t *name = reader_take(&notes, note.n_namesz);

		reader_seek(&notes, align_up(notes.pos, align));

		struct reader id = reader_sub(&notes, note.n_descsz);

		if (name && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
		    memcmp(name, "GNU", sizeof("GNU")) == 0)
			return id;
		reader_seek(&notes, align_up(notes.pos, align));
	}
	return reader_of(NULL, 0);
}

void elf_file_build_id(const struct elf_file *elf, char *out, size_t size)
{
	/* Go's linker leaves this section outside PT_NOTE. */
	struct reader id = find_build_id(
		elf_file_contents(elf, elf_file_section(elf, ".note.gnu.build-id")), 4);

	vec_for_each(segment, &elf->segments) {
		if (!id.len && segment->p_type == PT_NOTE)
			id = find_build_id(
				elf_file_bytes(elf, segment->p_offset, segment->p_filesz),
				segment->p_align);
	}
	out[0] = '\0';
	for (size_t i = 0; 2 * id.len < size && i < id.len; i++)
		snprintf(out + 2 * i, 3, "%02x", id.data[i]);
}

const char *elf_string(struct reader table, uint64_t offset)
{
	reader_seek(&table, offset);

	const char *text = reader_str(&table);

	return text ? text : "";
}

bool elf_file_is_program(const struct elf_file *elf)
{
	return elf->header.e_type == ET_EXEC || (elf_file_dynamic(elf, DT_FLAGS_1) & DF_1_PIE);
}
