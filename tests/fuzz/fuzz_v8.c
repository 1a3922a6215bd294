/* Each input as V8's constants, heap, code and stack. */
#include "runtimes/v8/v8.h"
#include "tests/fuzz/jit_target.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(free) struct target_reader *r = fuzz_process_from(data, size);
	struct v8 v8 = {};

	memcpy(&v8, fuzzed.state, offsetof(struct v8, lines));
	fuzz_module(&v8_module, &v8, r);
	v8_lines_fini(&v8.lines);
}

/* Every object has the type 8, which is both a string's and whatever else is asked for. */
void fuzz_seeds(void)
{
	struct v8 v8 = { .bytecode_sizes = 8, .operand_counts = 8, .config = { .shared_type = 8 } };

	for (size_t i = 0; i < NR_V8_CONSTANTS; i++)
		v8.file.constants[i] = 8;
	v8.file.constants[V8_KIND_BASELINE] = 0;
	memcpy(fuzzed.config, &v8.config, sizeof(v8.config));
	memcpy(fuzzed.file.facts, &v8.file, sizeof(v8.file));
	fuzzed.cursor = (struct cursor){ .pc = 0x800000040, .known = ARCH_ALL_REGS };
	fuzzed.cursor.regs[ARCH_REG_FP] = 64;
	fuzz_seed_frames(&v8, offsetof(struct v8, lines), 0x800000001, V8_CODE + 1);
}
