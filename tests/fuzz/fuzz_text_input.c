/* Every text format. What is read is also compared and drawn. */
#include "report/diff/diff.h"
#include "report/flame/flame.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(dataset) struct dataset before = {}, after = {};
	AUTO(bytes) struct bytes first = {}, second = {}, picture = {};
	AUTO(diff) struct diff diff = {};
	AUTO(sheet) struct sheet sheet = {};
	const struct query query = { .normalize = size % 2 };
	struct error err;

	vec_append(&first, data, size);
	vec_append(&second, data, size / 2);
	if (input_decode(&first, &before.profiles, &err) < 0)
		return;

	bool has_two = input_decode(&second, &after.profiles, &err) == 0;
	const struct dataset sides[] = { before, has_two ? after : before };

	if (diff_init(&diff, sides, &query, FRAMES_AUTO, &err) < 0)
		return;
	sheet_init(&sheet, diff.measures[BEFORE], 0, false);
	diff_describe(&diff, &sheet);
	flame_svg(&diff.stacks, &(struct flame_caption){ "", "", "", true }, &picture);
}

void fuzz_seeds(void)
{
	fuzz_seed_text(
		"main;f.isra.0;g(La;)V 3\r\nmain;h;read_[k] 2.5\nmain;f2;g(La;)V 30\nmain 1\n");
	fuzz_seed_text("Attaching 1 probe...\n@a[x, \n    f+1\n    0x7f00\n, \n\tffffffff81000000 "
		       "asm_x+0x1 ([k])\n]: 5\n@b[\n g+2\n]: count 1, average 2, total 2\n");
	fuzz_seed_text("a b 1/2 [001] 1.5: 100 cpu-clock:u:\n\t1130 f+0x4 (/a (deleted))\n"
		       "\t20 [unknown] (/b)\n\nc 3 2.0: 1 faults: 30 g (/c)\n");
	fuzz_seed_text("#1 U 1.5: a:b: x=1             1130 f (/a) insn: 90\nj 2 1.6: c:\n"
		       "\t10 g (inlined)\n\t10 a->b (/tmp/perf-2.map)\n|1 x\n");
	fuzz_seed_text("@[a<b, c>,\n f+1\n]: 1\n\n@[a<b, c>,\n f+1\n]: 2\n");
	fuzz_seed_text("  sh\n    unix`f+0x1\n    a`0x10\n    3\n\n    a`g\n    1\n");
	fuzz_seed_text("3 calls to allocation functions with 1B\nf\n  at a.c:1\n  in /a\n"
		       "2 calls with 1B\n    0x10\n      in /b\n  and 1 from 1 other places\n"
		       "calls to allocation functions: 5 (1/s)\n");
}
