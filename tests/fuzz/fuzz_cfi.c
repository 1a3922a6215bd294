/* The call frame instructions of one function. */
#include "indexer/rows/cfi_state.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	struct cfi_common common = { .code_align = 1, .data_align = -8, .ra_register = 16 };
	struct reader program = reader_of(data, size);
	struct cfi_state state;

	cfi_state_init(&state, &common);
	for (uint64_t vaddr = 0; reader_left(&program);) {
		uint64_t holds_for = 16;

		vaddr += cfi_state_run(&state, &program);
		FUZZ_CHECK(cfi_state_rule(&state, vaddr, &holds_for).kind < NR_UNWIND_KINDS);
		FUZZ_CHECK(holds_for > 0 && holds_for <= 16);
	}
}

void fuzz_seeds(void)
{
	/* A push with its state remembered; a realigned frame; a PLT. */
	static const char programs[][24] = {
		"\x0c\x07\x08\x90\x01\x41\x0a\x0e\x10\x86\x02\x41\x0b",
		"\x90\x01\x0f\x03\x76\x78\x06\x10\x06\x02\x76\x00",
		"\x90\x01\x0f\x0b\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22",
	};

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		fuzz_seed(programs[i], sizeof(programs[i]));
}
