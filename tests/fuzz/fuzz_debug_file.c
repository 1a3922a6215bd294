/* What is read of a debug file before libdw sees it: its links and its compressed sections. */
#include "indexer/debug_links.h"
#include "indexer/dwarf/image.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = fuzz_file(data, size);
	AUTO(fd) int scratch_fd = fuzz_file("", 0);
	AUTO(elf_file) struct elf_file elf = { 0 };
	AUTO(dwarf_image) struct dwarf_image image = { 0 };
	struct debug_links links;
	struct error err;

	if (elf_file_init_debug(&elf, fd, &err) < 0)
		return;
	debug_links_parse(&elf, &links);
	fuzz_touch(links.debug_name);
	fuzz_touch(links.shared_path);
	FUZZ_CHECK(strlen(links.shared_build_id) < BUILD_ID_SIZE);
	if (dwarf_image_init(&image, fd, &(struct dwarf_scratch){ scratch_fd, 1 << 20 }, &err) < 0)
		return;
	for (size_t i = 0; i < NR_DWARF_SECTIONS; i++) {
		struct reader r = image.sections[i];

		FUZZ_CHECK(r.data >= image.data && r.data + r.len <= image.data + image.size);
		hash_bytes(r.data, r.len, 0);
	}
}

void fuzz_seeds(void)
{
	static const char *const formats[] = { "none", "zlib", "zlib-gnu", "zstd" };

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		char command[256];

		snprintf(command, sizeof(command),
			 "cc -O1 -g -D_GNU_SOURCE tests/system/programs/inlined.c -o \"$SEED\" && "
			 "objcopy --only-keep-debug --compress-debug-sections=%s "
			 "--add-gnu-debuglink=Makefile \"$SEED\"",
			 formats[i]);
		fuzz_seed_shell(command);
	}
}
