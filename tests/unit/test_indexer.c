#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "objfile/index/format.h"
#include "tests/unit/elf_fixture.h"

static const char program_source[] = "#include <signal.h>\n"
				     "#include <stdio.h>\n"
				     "__asm__(\".text; .globl marked; .type marked, @function;\"\n"
				     "  \"marked: .ascii \\\"MARK\\\"; .size marked, 4\");\n"
				     "int main(int argc, char **argv) {\n"
				     "  signal(SIGUSR1, SIG_IGN);\n"
				     "  return puts(argv[0]) + 1;\n"
				     "}\n";

static void read_whole(const char *path, struct bytes *out)
{
	struct error err;

	CHECK_EQ(file_read(AT_FDCWD, path, 1 << 26, out, &err), 0);
}

/* The first offset with this name, or 0. */
static uint64_t find_name(const struct index *index, const char *name, size_t file_size)
{
	for (uint64_t at = 1; at < file_size; at++) {
		if (strcmp(fixture_name(index, at), name) == 0)
			return at;
	}
	return 0;
}

static void check_layout(const char *compiler)
{
	char command[128];

	snprintf(command, sizeof(command), "%s -O1 -Wl,--build-id=0x0123abcd -x c", compiler);

	const char *path = fixture_build("program", command, program_source);
	AUTO(index) struct index *index = fixture_index(path);
	AUTO(bytes) struct bytes file = { 0 };
	uint64_t marked = fixture_offset(index, "marked"), unused;
	uint32_t first, end;

	read_whole(path, &file);
	CHECK_STR(index_build_id(index), "0123abcd");
	CHECK(memcmp(file.items + marked, "MARK", 4) == 0);
	CHECK_STR(fixture_name(index, marked + 3), "marked");
	CHECK_EQ(fixture_rule(index, marked).kind, UNWIND_UNSUPPORTED);
	CHECK_EQ(fixture_rule(index, fixture_offset(index, "main")).cfa_off, 8);
	index_granules(index, &first, &end);
	CHECK(first <= marked >> GRANULE_SHIFT && marked >> GRANULE_SHIFT < end);

	uint64_t start = find_name(index, "_start", file.len);

	CHECK(start && strcmp(fixture_name(index, start + 21), "_start") == 0);
	for (uint64_t at = start; strcmp(fixture_name(index, at), "_start") == 0; at++)
		CHECK_EQ(fixture_rule(index, at).kind, UNWIND_ROOT);

	if (strstr(compiler, "-static")) {
		uint64_t restorer = find_name(index, "__restore_rt", file.len);

		CHECK(restorer && memcmp(file.items + restorer + 1, "\x48\xc7\xc0\x0f", 4) == 0);
		CHECK_EQ(fixture_rule(index, restorer).kind, UNWIND_SIGNAL);
		CHECK_EQ(fixture_rule(index, restorer + 9).kind, UNWIND_SIGNAL);
		return;
	}

	uint64_t stub = find_name(index, "puts@plt", file.len);

	CHECK(stub && !index_find_function(index, "puts", &unused));
	CHECK_EQ(fixture_rule(index, stub).kind, UNWIND_CFA);
	CHECK_EQ(fixture_rule(index, stub).cfa_off, 8);

	/* main's second call must lead to a stub of that name. */
	const uint8_t *call = file.items + fixture_offset(index, "main");
	bool called = false;

	for (int32_t i = 0, distance; i < 64; i++) {
		memcpy(&distance, call + i + 1, sizeof(distance));
		called |= call[i] == 0xe8 &&
			  strcmp(fixture_name(index,
					      (uint64_t)(call - file.items + i + 5 + distance)),
				 "puts@plt") == 0;
	}
	CHECK(called);
}

TEST(indexer_reads_what_bfd_links)
{
	check_layout("cc -fPIE -pie");
	check_layout("cc -no-pie");
	check_layout("cc -static");
	check_layout("cc -fcf-protection -Wl,-z,ibtplt,-z,noseparate-code");
}

TEST(indexer_reads_what_lld_and_mold_link)
{
	if (fixture_has_tool("ld.lld")) {
		check_layout("cc -fuse-ld=lld -fPIE -pie");
		check_layout("cc -fuse-ld=lld -static");
	}
	if (fixture_has_tool("mold")) {
		check_layout("cc -fuse-ld=mold -fPIE -pie");
		check_layout("cc -fuse-ld=mold -no-pie");
	}
}

TEST(indexer_reads_musl_programs)
{
	if (!fixture_has_tool("musl-gcc"))
		return;
	check_layout("musl-gcc");
	check_layout("musl-gcc -static");

	AUTO(index) struct index *named = fixture_index(fixture_path("program"));
	uint64_t start_c = fixture_offset(named, "_start_c");

	CHECK(fixture_shell("strip program"));

	AUTO(index) struct index *stripped = fixture_index(fixture_path("program"));

	CHECK_EQ(fixture_rule(stripped, find_name(named, "_start", start_c) + 21).kind,
		 UNWIND_ROOT);
	CHECK_EQ(fixture_rule(stripped, start_c + 8).kind, UNWIND_ROOT);
}

TEST(indexer_follows_the_stack_through_a_plt_with_no_cfi)
{
	if (!fixture_has_tool("ld.lld"))
		return;

	AUTO(index)
	struct index *index = fixture_index(fixture_build(
		"lib", "cc -fuse-ld=lld -shared -nostdlib -x assembler", "call f@plt\n"));
	uint64_t stub = find_name(index, "f@plt", 1 << 16), header = stub - 16;

	CHECK_EQ(fixture_rule(index, stub + 10).cfa_off, 8);
	CHECK_EQ(fixture_rule(index, stub + 11).cfa_off, 16);
	CHECK_STR(fixture_name(index, stub + 15), "f@plt");
	CHECK_EQ(fixture_rule(index, header).cfa_off, 16);
	CHECK_EQ(fixture_rule(index, header + 6).cfa_off, 24);
	CHECK_STR(fixture_name(index, header), "");
}

TEST(indexer_roots_the_loader_but_not_a_library)
{
	AUTO(index)
	struct index *library = fixture_index(
		fixture_build("lib", "cc -shared -nostdlib -Wl,-e,f -x c", "void f(void) {}"));
	AUTO(index)
	struct index *loader = fixture_index(fixture_build(
		"loader", "cc -shared -nostdlib -Wl,-e,f -x assembler",
		".globl f; .type f, @function; f: mov %rsp, %rdi; call 1f; call 1f; jmp *%r12; 1: ret\n"));
	uint64_t entry = fixture_offset(loader, "f");

	CHECK_EQ(fixture_rule(library, fixture_offset(library, "f")).kind, UNWIND_CFA);
	CHECK_EQ(fixture_rule(loader, entry).kind, UNWIND_ROOT);
	CHECK_EQ(fixture_rule(loader, entry + 15).kind, UNWIND_ROOT);
	CHECK_EQ(fixture_rule(loader, entry + 16).kind, UNWIND_CFA);
}

TEST(indexer_honours_sizes_and_picks_the_expected_alias)
{
	AUTO(index)
	struct index *index = fixture_index(fixture_build(
		"lib", "cc -shared -nostdlib -x assembler",
		".macro def name, size, type=function; .type \\name, @\\type; .size \\name, \\size\n"
		"\\name:; .endm\n"
		".globl __libc_malloc, outer, picker; .weak malloc\n"
		"def __libc_malloc, 8; def malloc, 8; .skip 16\n"
		"def outer, 12; .skip 4; def inner, 4; .skip 8\n"
		"def free, 4; .skip 4\n"
		"def picker, 4, gnu_indirect_function; .skip 4\n"));
	uint64_t at = fixture_offset(index, "malloc"), unused;
	const char *names[] = { "malloc", "malloc", "",	    "",	      "outer",
				"inner",  "outer",  "free", "picker", "" };

	for (size_t i = 0; i < 4 * ARRAY_SIZE(names); i++)
		CHECK_STR(fixture_name(index, at + i), names[i / 4]);
	CHECK_EQ(fixture_offset(index, "__libc_malloc"), at);
	CHECK_EQ(fixture_offset(index, "free"), at + 28);
	CHECK(!index_find_function(index, "picker", &unused));
	CHECK(!index_find_function(index, "mallo", &unused));
}

static int memory_file(const void *data, size_t len)
{
	int fd = memfd_create("test", MFD_CLOEXEC);

	CHECK(fd >= 0 && file_write_all(fd, data, len) == 0);
	return fd;
}

/* A copy with a few bytes changed among the first @span. */
static int damaged_copy(const struct bytes *file, size_t span)
{
	int fd = memory_file(file->items, file->len);

	for (uint64_t left = 1 + check_random() % 8; left; left--) {
		size_t at = check_random() % span;
		uint8_t byte = file->items[at] ^ (uint8_t)(1 + check_random() % 255);

		CHECK_EQ(pwrite(fd, &byte, 1, (off_t)at), 1);
	}
	return fd;
}

TEST(indexer_rejects_other_files_and_survives_damage)
{
	AUTO(fd) int text = memory_file("#!/bin/sh\n", 10);
	AUTO(bytes) struct bytes file = { 0 };
	struct index *index = NULL;
	struct error err;
	int built = 0;

	CHECK_EQ(indexer_build(text, &index, &err), -ENOEXEC);
	CHECK_CONTAINS(err.text, "not an ELF");
	read_whole(fixture_build("program", "cc -Wl,-z,noseparate-code,-z,norelro -x c",
				 program_source),
		   &file);
	for (int i = 0; i < 3000; i++) {
		AUTO(fd) int fd = damaged_copy(&file, file.len);

		if (i % 8 == 0)
			CHECK_EQ(ftruncate(fd, (off_t)(check_random() % file.len)), 0);
		if (indexer_build(fd, &index, &err) < 0)
			continue;
		fixture_rule(index, GRANULE_MASK); /* checks every row */
		index_free(index);
		built++;
	}
	CHECK(built > 2500);
}

/* Any pointer outside the index is a failure, mapped or not. */
static void probe_index(const struct index *index, size_t index_size)
{
	uint32_t first, end;
	uint64_t unused;

	index_granules(index, &first, &end);
	for (uint32_t granule = first; granule <= end; granule++) {
		size_t size;
		const struct rows_header *table = index_rows(index, granule, &size);

		CHECK(!table ||
		      (size < index_size &&
		       table->nr_rows * UINT64_C(4) + table->nr_rules * UINT64_C(16) < size));
	}
	for (uint64_t at = 0x1000; at < 0x1200; at += 8)
		CHECK(strlen(fixture_name(index, at)) < index_size);
	index_find_function(index, "main", &unused);
}

TEST(index_detects_damage_and_is_safe_to_use_anyway)
{
	AUTO(fd) int elf_fd = open(fixture_build("program", "cc -x c", program_source), O_RDONLY);
	AUTO(fd) int index_fd = memory_file("", 0);
	AUTO(bytes) struct bytes file = { 0 };
	struct error err;

	CHECK_EQ(indexer_write(elf_fd, -1, NULL, index_fd, &err), 0);
	CHECK_EQ(index_verify(index_fd, &err), 0);
	CHECK(lseek(index_fd, 0, SEEK_SET) == 0 && file_read_fd(index_fd, 1 << 20, &file) == 0);
	for (int i = 0; i < 3000; i++) {
		AUTO(fd)
		int fd = damaged_copy(&file,
				      i % 2 ? file.len : offsetof(struct index_header, build_id));
		AUTO(index) struct index *index = NULL;

		CHECK_EQ(index_verify(fd, &err), -EBADMSG);
		if (index_open(fd, &index, &err) == 0)
			probe_index(index, file.len);
	}
	CHECK_EQ(ftruncate(index_fd, (off_t)file.len - 1), 0);
	CHECK_EQ(index_verify(index_fd, &err), -EBADMSG);
	CHECK_CONTAINS(err.text, "bytes, not");
}
