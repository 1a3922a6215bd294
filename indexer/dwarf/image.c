#include "indexer/dwarf/image.h"

#include <endian.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "indexer/elf/inflate.h"
#include "objfile/index/pages.h"

#define NAME_SIZE 24
#define COMPRESS_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc has from 2.37 */
#define ZDEBUG_MAGIC "ZLIB"

static const char *const names[NR_DWARF_SECTIONS] = {
	[DWARF_INFO] = "info",	       [DWARF_ABBREV] = "abbrev",
	[DWARF_STR] = "str",	       [DWARF_STR_OFFSETS] = "str_offsets",
	[DWARF_ADDR] = "addr",	       [DWARF_RANGES] = "ranges",
	[DWARF_RNGLISTS] = "rnglists", [DWARF_LINE] = "line",
	[DWARF_LINE_STR] = "line_str",
};

/* The image is a page with this in it, then the file, then what was inflated. */
struct front {
	Elf64_Ehdr header;
	Elf64_Shdr null_section, name_section, sections[NR_DWARF_SECTIONS];
	char names[NR_DWARF_SECTIONS + 1][NAME_SIZE];
};

struct stored {
	struct reader bytes;
	bool compressed;
	enum inflate_format format;
	uint64_t size; /* once inflated */
};

static const Elf64_Shdr *find(const struct elf_file *file, const char *prefix,
			      enum dwarf_section which)
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), "%s%s", prefix, names[which]);

	const Elf64_Shdr *section = elf_file_section(file, name);

	return elf_file_contents(file, section).len ? section : NULL;
}

const Elf64_Shdr *dwarf_image_find(const struct elf_file *file, enum dwarf_section which)
{
	return find(file, ".debug_", which) ?: find(file, ".zdebug_", which);
}

static int examine(const struct elf_file *file, enum dwarf_section which, struct stored *out,
		   struct error *err)
{
	const Elf64_Shdr *section = dwarf_image_find(file, which);
	struct reader r = elf_file_contents(file, section);
	Elf64_Chdr header = { .ch_type = ELFCOMPRESS_ZLIB, .ch_size = r.len };

	if (section && (section->sh_flags & SHF_COMPRESSED)) {
		elf_read_compression(&file->header, &r, &header);
	} else if (section && !find(file, ".debug_", which)) {
		reader_take(&r, strlen(ZDEBUG_MAGIC));
		header.ch_size = be64toh(reader_u64(&r));
	}
	if (r.failed || (header.ch_type != ELFCOMPRESS_ZLIB && header.ch_type != COMPRESS_ZSTD))
		return error_msg(err, -EBADMSG, ".debug_%s has an unknown compression",
				 names[which]);
	out->compressed = r.pos > 0;
	out->format = header.ch_type == COMPRESS_ZSTD ? INFLATE_ZSTD : INFLATE_ZLIB;
	out->size = header.ch_size;
	out->bytes = reader_sub(&r, reader_left(&r));
	return 0;
}

static void describe(struct dwarf_image *image, enum dwarf_section which, uint64_t at,
		     uint64_t size)
{
	struct front *front = (struct front *)image->data;

	snprintf(front->names[which + 1], NAME_SIZE, ".debug_%s", names[which]);
	front->sections[which] = (Elf64_Shdr){ .sh_name = (which + 1) * NAME_SIZE,
					       .sh_type = size ? SHT_PROGBITS : SHT_NOBITS,
					       .sh_offset = at,
					       .sh_size = size };
	image->sections[which] = reader_of(image->data + at, size);
}

static void write_header(struct front *front, const Elf64_Ehdr *original)
{
	front->header = (Elf64_Ehdr){ .e_type = ET_DYN,
				      .e_machine = original->e_machine,
				      .e_version = EV_CURRENT,
				      .e_shoff = offsetof(struct front, null_section),
				      .e_ehsize = sizeof(Elf64_Ehdr),
				      .e_shentsize = sizeof(Elf64_Shdr),
				      .e_shnum = 2 + NR_DWARF_SECTIONS,
				      .e_shstrndx = 1 };
	memcpy(front->header.e_ident, original->e_ident, EI_NIDENT);
	front->header.e_ident[EI_CLASS] = ELFCLASS64; /* each unit has its own size of address */
	front->name_section = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					    .sh_offset = offsetof(struct front, names),
					    .sh_size = sizeof(front->names) };
}

static bool place(const struct dwarf_image *image, size_t at, size_t size, int fd, off_t from)
{
	int flags = MAP_PRIVATE | MAP_FIXED | (fd < 0 ? MAP_ANONYMOUS : 0);

	return !size || mmap(image->data + at, size, fd < 0 ? PROT_READ | PROT_WRITE : PROT_READ,
			     flags, fd, from) != MAP_FAILED;
}

static int assemble(struct dwarf_image *image, const struct elf_file *file, int fd,
		    const struct stored *stored, uint64_t inflated, int scratch_fd,
		    struct error *err)
{
	size_t page = (size_t)getpagesize(), at = page + align_up(file->size, page);
	off_t scratch_start = (off_t)align_up((uint64_t)lseek(scratch_fd, 0, SEEK_CUR), page);
	void *data = mmap(NULL, at + inflated, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (data == MAP_FAILED)
		return error_set(err, -errno, "map DWARF");
	image->data = data;
	image->size = at + inflated;
	if (!place(image, 0, page, -1, 0) || !place(image, page, file->size, fd, 0) ||
	    !place(image, at, inflated, scratch_fd, scratch_start) ||
	    lseek(scratch_fd, scratch_start, SEEK_SET) < 0)
		return error_set(err, -errno, "map DWARF");
	pages_track(image->data + page, image->size - page);
	write_header(data, &file->header);
	for (enum dwarf_section i = 0; i < NR_DWARF_SECTIONS; i++) {
		if (!stored[i].compressed) {
			describe(image, i,
				 stored[i].size ? page + (stored[i].bytes.data - file->data) : 0,
				 stored[i].size);
			continue;
		}
		if (inflate_to_file(stored[i].format, file, stored[i].bytes, stored[i].size,
				    scratch_fd, err) < 0)
			return error_wrap(err, "inflate .debug_%s", names[i]);
		describe(image, i, at, stored[i].size);
		at += stored[i].size;
	}
	return 0;
}

int dwarf_image_init(struct dwarf_image *image, int fd, struct dwarf_scratch *scratch,
		     struct error *err)
{
	AUTO(elf_file) struct elf_file file = { 0 };
	struct stored stored[NR_DWARF_SECTIONS];
	uint64_t inflated = 0;

	*image = (struct dwarf_image){ 0 };
	if (elf_file_init_debug(&file, fd, err) < 0)
		return error_code(err);

	uint64_t room = MIN(scratch->room, DWARF_MAX_INFLATION * (uint64_t)file.size);

	for (enum dwarf_section i = 0; i < NR_DWARF_SECTIONS; i++) {
		if (examine(&file, i, &stored[i], err) < 0)
			return error_code(err);
		if (stored[i].compressed && stored[i].size > room - inflated)
			return error_msg(err, -EFBIG, "the DWARF inflates to more than %llu MiB",
					 (unsigned long long)room >> 20);
		inflated += stored[i].compressed ? stored[i].size : 0;
	}
	scratch->room -= inflated;
	if (assemble(image, &file, fd, stored, inflated, scratch->fd, err) < 0)
		return error_code(err);
	elf_version(EV_CURRENT);
	image->elf = elf_memory((char *)image->data, image->size);
	return image->elf ? 0 : error_msg(err, -EBADMSG, "read DWARF: %s", elf_errmsg(-1));
}

void dwarf_image_release(const struct dwarf_image *image)
{
	size_t page = (size_t)getpagesize();

	if (image->data)
		madvise(image->data + page, image->size - page, MADV_DONTNEED);
}

void dwarf_image_fini(struct dwarf_image *image)
{
	elf_end(image->elf);
	if (!image->data)
		return;
	pages_forget(image->data + getpagesize());
	munmap(image->data, image->size);
}
