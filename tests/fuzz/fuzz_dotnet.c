/* Each input as a .NET process's code, stack, metadata and debug information. */
#include "runtimes/dotnet/il_offsets.h"
#include "tests/fuzz/jit_target.h"
#include "tests/unit/dotnet_fixture.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(free) struct target_reader *r = fuzz_process_from(data, size);
	struct dotnet dotnet;

	memcpy(&dotnet, fuzzed.state, sizeof(dotnet));
	fuzz_module(&dotnet_module, &dotnet, r);
	/* The module asks for these only where there is a file. */
	r->work_left = FUZZ_WORK;
	r->failed = false;
	il_offset_in_jitted(r, dotnet.release, FIXTURE_AT(debug_info), fuzzed.frame.position);
	il_offset_in_precompiled(r, FIXTURE_BASE, FIXTURE_AT(rest), (uint32_t)fuzzed.frame.check,
				 fuzzed.frame.position);
}

void fuzz_seeds(void)
{
	/* A ReadyToRun header with one section, and in that a sparse array of one element. */
	const uint32_t r2r[] = { 0,   9,	  0,
				 1,   105,	  offsetof(struct dotnet_page, rest) + 28,
				 0,   0x00000108, 0x97010204,
				 0x03 };
	struct dotnet_page page = fixture_page();

	memcpy(page.rest, r2r, sizeof(r2r));
	memcpy(fuzzed.memory, &page, sizeof(page));
	memcpy(fuzzed.state, &fixture_dotnet, sizeof(fixture_dotnet));
	memcpy(fuzzed.config, &fixture_dotnet.config, sizeof(fixture_dotnet.config));
	fuzzed.cursor = (struct cursor){ .pc = FIXTURE_BASE + 300, .known = ARCH_ALL_REGS };
	fuzzed.frame = (struct code_frame){ FIXTURE_BASE + FIXTURE_METHOD_OFF, .position = 7 };
	for (; fuzzed.frame.kind < NR_DOTNET_FRAME_KINDS; fuzzed.frame.kind++)
		fuzz_seed(&fuzzed, sizeof(fuzzed));
}
