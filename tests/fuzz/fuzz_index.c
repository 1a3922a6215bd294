/* An index, as a parser that an ELF file has taken over might write it. */
#include <fcntl.h>

#include "capture/unwind.h"
#include "indexer/indexer.h"
#include "objfile/index/format.h"
#include "tests/fuzz/fuzz.h"

static void look_up(const struct index *index, uint64_t file_off)
{
	struct unwind_rows rows = { .file_off = file_off };
	struct index_frame frames[8];

	rows.table = index_rows(index, (uint32_t)(file_off >> GRANULE_SHIFT), &rows.size);
	unwind_find_rule(&rows);
	for (size_t n = index_frames(index, file_off, frames, ARRAY_SIZE(frames)); n--;) {
		fuzz_touch(frames[n].name);
		fuzz_touch(frames[n].file);
	}
}

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = fuzz_file(data, size);
	AUTO(index) struct index *index = NULL;
	struct error err;
	uint64_t file_off = 0;

	if (index_open(fd, &index, &err) < 0)
		return;
	fuzz_touch(index_build_id(index));
	if (index_find_function(index, "f", &file_off))
		look_up(index, file_off);
	for (file_off = 0; file_off < 2048; file_off += 31)
		look_up(index, file_off);
}

void fuzz_seeds(void)
{
	struct error err;

	fuzz_seed_shell("echo 'int g(void); int f(void) { return g() + 1; }' | "
			"cc -x c - -g -O2 -fPIC -shared -Wl,-z,noseparate-code -o \"$SEED\"");

	const char *library = getenv("SEED");

	FUZZ_CHECK(library);

	AUTO(fd) int elf_fd = open(library, O_RDONLY | O_CLOEXEC);
	AUTO(fd) int index_fd = fuzz_file("", 0);
	static uint8_t bytes[INDEX_BLOCK];

	FUZZ_CHECK(indexer_write(elf_fd, -1, NULL, index_fd, &err) == 0 && unlink(library) == 0);

	ssize_t size = pread(index_fd, bytes, sizeof(bytes), 0);

	FUZZ_CHECK(size > 0);
	fuzz_seed(bytes, (size_t)size);
}
