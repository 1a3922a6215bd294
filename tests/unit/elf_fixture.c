#include "tests/unit/elf_fixture.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/vec.h"
#include "objfile/files/vma.h"

const char *fixture_path(const char *name)
{
	static VEC(char *) paths;

	vec_push(&paths, xasprintf("%s/%s", check_tmp_dir(), name));
	return paths.items[paths.len - 1];
}

bool fixture_shell(const char *fmt, ...)
{
	char command[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(command, sizeof(command), fmt, args);
	va_end(args);

	AUTO(free) char *line = xasprintf("cd %s && %s", check_tmp_dir(), command);

	return system(line) == 0;
}

bool fixture_has_tool(const char *tool)
{
	bool found = fixture_shell("command -v %s >/dev/null", tool);

	if (!found)
		fprintf(stderr, "skipped a case: %s is not installed\n", tool);
	return found;
}

const char *fixture_build(const char *name, const char *compiler, const char *source)
{
	FILE *file = fopen(fixture_path("source"), "we");

	CHECK(file && fputs(source, file) >= 0 && fclose(file) == 0);
	CHECK(fixture_shell("%s source -o %s", compiler, name));
	return fixture_path(name);
}

const char *fixture_library(const char *name, const char *function)
{
	AUTO(free) char *source = xasprintf("int %s(int x) { return x + 1; }", function);

	return fixture_build(name, "cc -shared -nostdlib -Wl,--build-id=0xabcd1234 -x c", source);
}

struct index *fixture_index(const char *path)
{
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct index *index = NULL;
	struct error err;

	CHECK(fd >= 0);
	if (indexer_build(fd, &index, &err) < 0)
		check_fail(__FILE__, __LINE__, "index %s: %s", path, err.text);
	return index;
}

uint64_t fixture_offset(const struct index *index, const char *function)
{
	uint64_t file_off;

	if (!index_find_function(index, function, &file_off))
		check_fail(__FILE__, __LINE__, "no function %s", function);
	return file_off;
}

const char *fixture_name(const struct index *index, uint64_t file_off)
{
	struct index_frame frame;

	return index_frames(index, file_off, &frame, 1) ? frame.name : "";
}

struct unwind_rule fixture_rule(const struct index *index, uint64_t file_off)
{
	size_t size;
	const struct rows_header *table =
		index_rows(index, (uint32_t)(file_off >> GRANULE_SHIFT), &size);

	if (!table)
		return (struct unwind_rule){ .kind = UNWIND_NO_TABLE };

	const struct unwind_rule *rules = (const void *)(table + 1);
	const uint32_t *rows = (const void *)(rules + table->nr_rules);
	uint32_t at = 0;

	CHECK((uintptr_t)table % ROWS_ALIGN == 0 && ROW_OFFSET(rows[0]) == 0);
	for (; at + 1 < table->nr_rows && ROW_OFFSET(rows[at + 1]) <= (file_off & GRANULE_MASK);
	     at++)
		CHECK(ROW_OFFSET(rows[at]) < ROW_OFFSET(rows[at + 1]));
	CHECK(ROW_RULE(rows[at]) < table->nr_rules);
	return rules[ROW_RULE(rows[at])];
}

struct file_ref fixture_map(const char *path)
{
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *at = mmap(NULL, 2 * (size_t)getpagesize(), PROT_READ, MAP_PRIVATE, fd, 0);
	struct vma vma;

	CHECK(at != MAP_FAILED && vma_find_own((uintptr_t)at, &vma));
	return (struct file_ref){
		.dev_major = vma.dev_major,
		.dev_minor = vma.dev_minor,
		.ino = vma.ino,
		.path = path,
		.pid = getpid(),
		.start = vma.start,
		.end = vma.end,
		.mapped_unix_ns = clock_unix_ns(),
	};
}

void fixture_unmap(const struct file_ref *ref)
{
	CHECK(munmap((void *)ref->start, ref->end - ref->start) == 0);
}

void fixture_tick(void)
{
	usleep(25000);
}
