#include <sys/mman.h>

#include "base/cleanup.h"
#include "symbolizer/jit_file.h"
#include "tests/unit/check.h"

static void append(struct jit_file *file, const char *text)
{
	CHECK_EQ(write(file->fd, text, strlen(text)), strlen(text));
	jit_file_read(file, 1 << 20, 0);
}

TEST(jit_file_follows_a_map_that_grows_and_is_rewritten)
{
	struct jit_file file = { .fd = memfd_create("map", 0) };

	append(&file, "1000 100 old name\nnonsense\n0x1010 0x10 ne");
	CHECK_STR(jit_file_find(&file, 0x1010, 1), "old name");
	append(&file, "w\n");
	CHECK_STR(jit_file_find(&file, 0x1010, 1), "new");
	CHECK_STR(jit_file_find(&file, 0x1020, 1), "old name");
	CHECK(!jit_file_find(&file, 0x1100, 1));
	CHECK(ftruncate(file.fd, 0) == 0 && lseek(file.fd, 0, SEEK_SET) == 0);
	append(&file, "2000 10 a name long enough to make the file larger than it was\n");
	CHECK(!jit_file_find(&file, 0x1010, 1) && jit_file_find(&file, 0x2000, 1));
	jit_file_fini(&file);
}

TEST(jit_table_drops_the_oldest_names_first)
{
	AUTO(jit_table) struct jit_table table = {};

	for (uint64_t i = 1000; i > 0; i--)
		jit_table_add(&table, i * 16, 16, 0, "f", 1);
	CHECK(jit_table_shrink(&table, 4096) && jit_table_bytes(&table) <= 4096);
	jit_table_sort(&table);
	CHECK(jit_table_find(&table, 16, 0) && !jit_table_find(&table, 16000, 0));
}

TEST(jitdump_follows_moved_code_in_time)
{
	const uint64_t words[] = {
		0x14a695444,	40, 0, 0, 0,			   /* the header */
		64UL << 32,	10, 0, 0, 0x1000, 16,	  0,  'f', /* a load */
		64UL << 32 | 1, 20, 0, 0, 0x1000, 0x2000, 16, 0,   /* a move */
	};
	AUTO(jit_table) struct jit_table table = {};

	CHECK_EQ(jitdump_parse(&(struct jitdump){}, reader_of(words, sizeof(words)), &table),
		 sizeof(words));
	jit_table_sort(&table);
	CHECK(!jit_table_find(&table, 0x2000, 19));
	CHECK_STR(jit_table_find(&table, 0x2000, 20), "f");
}
