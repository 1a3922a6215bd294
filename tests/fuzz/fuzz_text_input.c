/* Folded stacks, and bpftrace's and perf's output. What is read is also compared and drawn. */
#include "report/diff.h"
#include "report/flame.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(dataset) struct dataset before = {}, after = {};
	AUTO(bytes) struct bytes first = {}, second = {}, picture = {};
	AUTO(diff) struct diff diff = {};
	AUTO(sheet) struct sheet sheet = {};
	struct error err;

	vec_append(&first, data, size);
	vec_append(&second, data, size / 2);
	if (input_decode(&first, &before.profiles, &err) < 0)
		return;

	bool has_two = input_decode(&second, &after.profiles, &err) == 0;

	if (diff_init(&diff, &before, has_two ? &after : &before, NULL, size % 2, &err) < 0)
		return;
	sheet_init(&sheet, diff.measures[BEFORE], 0);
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
}
