#include <sys/mman.h>

#include "base/alloc.h"
#include "indexer/indexer.h"
#include "runtimes/code_copy.h"
#include "runtimes/dotnet/il_offsets.h"
#include "runtimes/dotnet/indexer/pdb.h"
#include "tests/unit/check.h"
#include "tests/unit/dotnet_fixture.h"

#define METHOD (FIXTURE_BASE + FIXTURE_METHOD_OFF)
#define STACK 0x70000
#define STACK_WORD(n) (0x900000 + (n)) /* each is a return address into native code */

static struct dotnet_page page;

static bool fetch(pid_t pid, uint64_t addr, void *out, size_t size)
{
	memset(out, 0, size);
	memcpy(out, &page, sizeof(page));
	return addr == FIXTURE_BASE;
}

static struct target_reader *reader(void)
{
	struct target_reader *r = target_reader_new(0, 1 << 20);

	r->fetch = fetch;
	return r;
}

static void check_name(const struct code_frame *frame, const char *want)
{
	AUTO(free) struct target_reader *r = reader();
	struct assemblies assemblies = {};
	struct jit_lines lines = { .assemblies = &assemblies };

	CHECK_EQ(dotnet_name((void *)&fixture_dotnet, r, frame, 0, &lines),
		 want ? JIT_NAMED : JIT_GONE);
	if (want)
		CHECK_STR(lines.items[0].name, want);
	arena_fini(&lines.arena);
	assemblies_fini(&assemblies);
}

TEST(dotnet_names_a_method_by_its_nested_type)
{
	const struct code_frame frame = { METHOD, .kind = DOTNET_JITTED };

	page = fixture_page();
	check_name(&frame, "Shop.Cart.Till.Total");
	page.method[0] = 1;
	check_name(&frame, "Shop.Cart.Add");
	page.method[0] = 3;
	check_name(&frame, NULL);
}

TEST(dotnet_finds_il_offsets_in_both_encodings)
{
	page = fixture_page();

	AUTO(free) struct target_reader *r = reader();
	/* Two bounds, with 3 bits for a step and 4 for an offset: as in the fixture. */
	const uint8_t packed[] = { 0, 0x04, 0x22, 0x03, 1 << 5, 7 << 3 | (11 & 3) << 6, 11 >> 2 };

	for (uint32_t release = 9; release <= 10; release++) {
		CHECK_EQ(il_offset_in_jitted(r, release, FIXTURE_AT(debug_info), 6),
			 INDEX_NO_IL_OFFSET);
		CHECK_EQ(il_offset_in_jitted(r, release, FIXTURE_AT(debug_info), 7), 8);
		memcpy(page.debug_info, packed, sizeof(packed));
		target_reader_forget(r);
	}
	CHECK_EQ(il_offset_in_jitted(r, 11, FIXTURE_AT(debug_info), 7), INDEX_NO_IL_OFFSET);
}

TEST(pdb_gives_the_line_of_each_il_offset)
{
	struct fixture_pdb pdb = fixture_pdb();
	AUTO(fd) int in = memfd_create("pdb", 0);
	AUTO(fd) int out = memfd_create("index", 0);
	AUTO(index) struct index *index = NULL;
	struct pdb_link link;
	struct error err;

	CHECK(pdb_read_link(reader_of(&pdb, sizeof(pdb)), &link) && link.has_lines);
	CHECK(memcmp(link.id, pdb.id, PDB_ID_SIZE) == 0);
	CHECK_EQ(write(in, &pdb, sizeof(pdb)), sizeof(pdb));
	CHECK(indexer_write_pdb(in, out, &err) == 0 && index_open(out, &index, &err) == 0);

	const uint32_t cases[][3] = { { 2, 0, 300 },
				      { 2, 7, 300 },
				      { 2, 8, 303 },
				      { 2, 99, 301 },
				      { 2, INDEX_NO_IL_OFFSET, 0 },
				      { 1, 0, 0 },
				      { 3, 0, 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct index_frame frame = { .file = "" };

		index_il_line(index, cases[i][0], cases[i][1], &frame);
		CHECK_STR(frame.file, cases[i][0] == 2 ? "/src/Cart.cs" : "");
		CHECK_EQ(frame.line, cases[i][2]);
	}
}

#if ARCH_STEPS_DOTNET
/* Steps a leaf at @offset of the method. Returns which word of the stack it returned to, or -1. */
static int step_at(uint32_t offset, const char *code, struct code_frame *frame)
{
	AUTO(free) struct target_reader *r = reader();
	struct code_copy copy = { .cursor = { .pc = METHOD + offset, .known = ARCH_ALL_REGS },
				  .stack_addr = STACK };
	struct jit_target target = {};

	memcpy(page.code + FIXTURE_METHOD_OFF + offset, code, strlen(code) + 1);
	memcpy(target.config, &fixture_dotnet.config, sizeof(fixture_dotnet.config));
	copy.cursor.regs[ARCH_REG_SP] = STACK;
	for (uint64_t i = 0; i < 8; i++)
		vec_append(&copy.stack, (uint8_t *)&(uint64_t){ STACK_WORD(i) }, sizeof(i));
	code_copy_step(&copy, WALKER_DOTNET, &target, r);
	*frame = copy.frames.len ? copy.frames.items[0] : (struct code_frame){};
	code_copy_fini(&copy);
	return copy.end == STACK_COPIED ? (int)(copy.cursor.pc + 1 - STACK_WORD(0)) : -1;
}

TEST(dotnet_steps_a_frame_at_every_stage_of_its_life)
{
	const struct {
		uint32_t offset;
		const char *code;
		int word;
	} cases[] = {
		{ 0, "\x55", 0 },
		{ 1, "\x41\x57", 1 },
		{ 3, "\x48\x83\xec\x18", 2 },
		{ 7, "\x90", 5 },
		{ 40, "\xff\xe0", 5 },		   /* a switch */
		{ 40, "\xe9\xf0\xff\xff\xff", 5 }, /* a loop */
		{ 590, "\x48\x83\xc4\x18", 5 },
		{ 594, "\x41\x5f\x5d\xc3", 2 },
		{ 596, "\x5d\xc3", 1 },
		{ 597, "\xc3", 0 },
		{ 597, "\x48\xff\xe0", 0 }, /* tail calls */
		{ 594, "\xff\x25\1\1\1\1", 0 },
		{ 595, "\xe9\1\1\1\1", 0 },
	};
	struct code_frame frame;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		page = fixture_page();
		CHECK_EQ(step_at(cases[i].offset, cases[i].code, &frame), cases[i].word);
		CHECK(frame.code == METHOD && frame.position == cases[i].offset);
	}
	page.unwind_info[5] = 0x0f;
	CHECK_EQ(step_at(7, "\x90", &frame), -1);
}

TEST(dotnet_finds_a_method_that_others_follow_or_point_to)
{
	struct code_frame frame;

	page = fixture_page();
	page.nibbles[2] = 0x00010000;
	CHECK_EQ(step_at(599, "\x90", &frame), 5);
	page.nibbles[2] = 0x00810000; /* one starts later in the same 32 bytes */
	CHECK_EQ(step_at(580, "\x90", &frame), 5);
	page.nibbles[0] = 0;
	page.nibbles[1] = 9 + FIXTURE_METHOD_OFF / 4;
	CHECK_EQ(step_at(300, "\x90", &frame), 5);
	CHECK_EQ(step_at(580, "\x90", &frame), 5);
	CHECK_EQ(frame.code, METHOD);
	memset(&page, 0, offsetof(struct dotnet_page, levels));
	CHECK_EQ(step_at(580, "\x90", &frame), -1);
	CHECK_EQ(frame.kind, 0);
}

TEST(dotnet_notices_that_a_dynamic_method_has_been_replaced)
{
	AUTO(free) struct target_reader *r = reader();
	struct code_frame frame;

	page = fixture_page();
	page.section[2] |= 1;
	page.method[0] = UINT64_C(7) << 48;
	page.method[1] = FIXTURE_AT(rest);
	strcpy((char *)page.rest, "lambda_method11");
	CHECK_EQ(step_at(7, "\x90", &frame), 5);
	check_name(&frame, "lambda_method11");
	page.rest[16] = 'x';
	CHECK(dotnet_is_current((void *)&fixture_dotnet, r, &frame, METHOD + 7));
	page.rest[14] = '2';
	target_reader_forget(r);
	CHECK(!dotnet_is_current((void *)&fixture_dotnet, r, &frame, METHOD + 7));
}
#endif
