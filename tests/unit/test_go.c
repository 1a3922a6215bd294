#include <sys/mman.h>

#include "tests/unit/elf_fixture.h"
#include "tests/unit/go_image.h"

static void check_layout(bool since_1_20)
{
	const struct go_image image = go_image_make(since_1_20);
	const uint64_t text = GO_IMAGE_AT(code);
	AUTO(fd) int fd = memfd_create("go", 0);
	AUTO(index) struct index *index = NULL;
	struct index_frame frames[4];
	struct error err;

	CHECK_EQ(write(fd, &image, sizeof(image)), sizeof(image));
	CHECK_EQ(indexer_build(fd, &index, &err), 0);
	CHECK_EQ(fixture_offset(index, "main.outer"), text);
	CHECK_EQ(index_frames(index, text + 14, frames, 4), 2);
	CHECK_STR(frames[0].name, "main.inner");
	CHECK_STR(frames[1].file, "a.go");
	CHECK(frames[0].line == 20 && frames[1].line == 10);
	CHECK_STR(fixture_name(index, text + 20), "");

	struct unwind_rule unsaved = fixture_rule(index, text + 4);
	struct unwind_rule saved = fixture_rule(index, text + 9);

	CHECK_EQ(fixture_rule(index, text).cfa_off, 8);
	CHECK(unsaved.cfa_off == 32 && RULE_FP_SAVED(&unsaved) == SAVED_SAME);
	CHECK(saved.fp_off == -16 && RULE_FP_SAVED(&saved) == SAVED_AT_CFA);
}

TEST(go_table_of_1_18_is_read)
{
	check_layout(false);
}

TEST(go_table_of_1_20_is_read)
{
	check_layout(true);
}
