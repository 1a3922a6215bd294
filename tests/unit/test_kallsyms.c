#include "capture/perf/kallsyms.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/vec.h"
#include "tests/unit/check.h"

#define TEXT UINT64_C(0xffffffff81000000)
#define MODULES UINT64_C(0xffffffffc0000000)

static struct kallsyms *parse(const char *text)
{
	AUTO(file) FILE *file = fmemopen((void *)text, strlen(text), "r");

	return kallsyms_parse(file);
}

static bool is_named(struct kallsyms *kallsyms, uint64_t addr, const char *name)
{
	return strcmp(kallsyms_name(kallsyms, addr) ?: "", name) == 0;
}

TEST(kallsyms_names_only_what_a_function_covers)
{
	struct kallsyms *kallsyms = parse("0000000000000000 A fixed_percpu_data\n"
					  "ffffffff81000000 T startup\n"
					  "ffffffff81000000 T _stext\n"
					  "ffffffff810000f0 T __pfx_do_exit\n"
					  "ffffffff81000100 T do_exit\n"
					  "ffffffff81000200 t do_exit_more\n"
					  "ffffffff81000300 T _etext\n"
					  "ffffffff82000000 D jiffies\n"
					  "ffffffffc0008000 t later\t[second]\n"
					  "ffffffffc0000000 t submit\t[brd]\n"
					  "ffffffffc0008100 t bpf_prog_1\t[bpf]\n");

	CHECK(is_named(kallsyms, TEXT - 1, ""));
	CHECK(is_named(kallsyms, TEXT, "startup"));
	CHECK(is_named(kallsyms, TEXT + 0x1ff, "do_exit"));
	CHECK(is_named(kallsyms, TEXT + 0x200, "do_exit_more"));
	CHECK(is_named(kallsyms, TEXT + 0x300, ""));
	CHECK(is_named(kallsyms, MODULES + 0x10, "submit [brd]"));
	CHECK(is_named(kallsyms, MODULES + 0x4000, ""));
	CHECK(is_named(kallsyms, MODULES + 0x8000, "later [second]"));
	CHECK(is_named(kallsyms, MODULES + 0x8110, ""));
	CHECK(kallsyms_is_exit_or_exec(kallsyms, TEXT + 0x110));
	CHECK(!kallsyms_is_exit_or_exec(kallsyms, TEXT + 0x210));
	kallsyms_free(kallsyms);
}

TEST(kallsyms_finds_each_of_many)
{
	AUTO(bytes) struct bytes text = {};

	for (unsigned int i = 0; i < 1000; i++) {
		AUTO(free) char *line = xasprintf("ffffffff81%06x t f%u\n", i * 300, i);

		vec_append(&text, line, strlen(line));
	}
	vec_push(&text, '\0');

	struct kallsyms *kallsyms = parse((char *)text.items);

	for (uint64_t i = 0; i < 1000; i++) {
		AUTO(free) char *name = xasprintf("f%u", (unsigned int)i);

		CHECK(is_named(kallsyms, TEXT + i * 300, name));
		CHECK(is_named(kallsyms, TEXT + i * 300 + 299, name));
	}
	kallsyms_free(kallsyms);
}

TEST(kallsyms_with_hidden_addresses_is_no_table)
{
	CHECK(!parse("0000000000000000 T _stext\n0000000000000000 T do_exit\n"));
}
