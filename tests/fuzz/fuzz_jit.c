/* Each input as a perf map and as a jitdump file. */
#include "runtimes/perfmap/jit_file.h"
#include "tests/fuzz/fuzz.h"

#define MAX_BYTES 2048

void fuzz_one(const uint8_t *data, size_t size)
{
	for (int is_dump = 0; is_dump < 2; is_dump++) {
		struct jit_file file = { .fd = fuzz_file(data, size), .is_dump = is_dump };

		jit_file_read(&file, MAX_BYTES, UINT64_MAX);
		FUZZ_CHECK(jit_table_bytes(&file.table) <= MAX_BYTES);
		vec_for_each(entry, &file.table.entries)
			fuzz_touch(
				jit_file_find(&file, entry->start, (struct jit_times){ entry->known_ns, entry->known_ns }) ?:
					"");
		jit_file_fini(&file);
	}
}

void fuzz_seeds(void)
{
	const uint64_t dump[] = {
		0x14a695444,	40, 0, 0, 0,			   /* the header */
		64UL << 32,	10, 0, 0, 0x1000, 16,	  0,  'f', /* a load */
		64UL << 32 | 1, 20, 0, 0, 0x1000, 0x2000, 16, 0,   /* a move */
	};

	fuzz_seed(dump, sizeof(dump));
	fuzz_seed_text("1000 100 JS:*f a.js:1\n0x1010 0x10 void A.f()\n");
}
