/* Each input as a JVM's tables, code cache, stack and metadata. */
#include "runtimes/hotspot/hotspot.h"
#include "tests/fuzz/jit_target.h"

_Static_assert(sizeof(struct hotspot) <= FUZZ_STATE_SIZE, "the input has no room for the state");

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(free) struct target_reader *r = fuzz_process_from(data, size);
	struct hotspot hotspot = { .skips_zero = fuzzed.state[FUZZ_STATE_SIZE - 1] % 2 };

	memcpy(hotspot.vm.of, fuzzed.state, sizeof(hotspot.vm.of));
	for (size_t i = 0; i < NR_VM_FACTS; i++)
		hotspot.vm.has[i] = fuzzed.state[sizeof(hotspot.vm.of) + i] % 2;
	fuzz_module(&hotspot_module, &hotspot, r);
}

void fuzz_seeds(void)
{
	const struct hotspot_config config = { .code_size = UINT64_MAX,
					       .interpreter_size = 64,
					       .header_size = 64 };
	struct vm_structs vm = {};

	for (size_t i = 0; i < NR_VM_FACTS; i++)
		vm.of[i] = 4 * i;
	memcpy(fuzzed.config, &config, sizeof(config));
	fuzzed.cursor.known = ARCH_ALL_REGS;
	fuzz_seed_frames(&vm, sizeof(vm), 0x101, HOTSPOT_RETURNING);
}
