#include "heap/uprobe/sites.h"

#include "tests/unit/check.h"

static size_t read_bytes(void *ctx, uint64_t file_off, uint8_t *out, size_t len)
{
	const struct bytes *code = ctx;

	len = file_off < code->len ? MIN(len, code->len - file_off) : 0;
	if (len)
		memcpy(out, code->items + file_off, len);
	return len;
}

#define CODE(...)                                                              \
	&(struct bytes)                                                        \
	{                                                                      \
		(uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }) \
	}
#define ENDBR64 0xf3, 0x0f, 0x1e, 0xfa
#define TEST_RDI 0x48, 0x85, 0xff
#define RSI_FROM_RDI 0x48, 0x89, 0xfe
#define SUB_RSP_8 0x48, 0x83, 0xec, 0x08
#define PUSH_RBX 0x53
#define RET 0xc3

TEST(sites_entry_moves_to_an_emulated_instruction_while_the_arguments_last)
{
	struct site site = sites_entry(read_bytes, CODE(ENDBR64, TEST_RDI, 0x74, 0x01, RET), 0, 1);

	CHECK(site.emulated && site.file_off == 7);
	CHECK_EQ(sites_entry(read_bytes, CODE(RSI_FROM_RDI, PUSH_RBX), 0, 1).file_off, 3);
	site = sites_entry(read_bytes, CODE(RSI_FROM_RDI, PUSH_RBX), 0, 2);
	CHECK(!site.emulated && site.file_off == 0);
	CHECK_EQ(sites_entry(read_bytes, CODE(SUB_RSP_8, PUSH_RBX), 0, 1).file_off, 0);
	CHECK_EQ(sites_entry(read_bytes, CODE(RET, PUSH_RBX), 0, 1).file_off, 0);
}

TEST(sites_returns_follows_jumps_and_never_lands_inside_an_instruction)
{
	uint64_t found[SITES_MAX_RETURNS];

	/* je +1; ret; jmp +1; (a ret that nothing reaches); ret */
	CHECK_EQ(sites_returns(read_bytes, CODE(0x74, 0x01, RET, 0xeb, 0x01, RET, RET), 0, found),
		 2);
	CHECK(found[0] == 2 && found[1] == 6);
	/* je into the middle of "mov $0xc3, %al"; ret */
	CHECK_EQ(sites_returns(read_bytes, CODE(0x74, 0x01, 0xb0, RET, RET), 0, found), 1);
	CHECK_EQ(found[0], 4);
}
