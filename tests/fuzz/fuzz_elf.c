/* A whole ELF file, through the indexer. What it writes must pass the agent's own check. */
#include "indexer/indexer.h"
#include "runtimes/runtime.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(fd) int elf_fd = fuzz_file(data, size);
	AUTO(fd) int index_fd = fuzz_file("", 0);
	struct error err;

	if (indexer_write(elf_fd, -1, runtime_describe, index_fd, &err) == 0)
		FUZZ_CHECK(index_verify(index_fd, &err) == 0);
}

#define LIBRARY(flags)                                                                 \
	"echo 'int g(char *); int f(int n) { return g(__builtin_alloca(n)) + 1; }' | " \
	"cc -x c - -O2 -fPIC -shared -Wl,-z,noseparate-code,-z,norelro -o \"$SEED\" " flags

void fuzz_seeds(void)
{
	fuzz_seed_shell(LIBRARY(""));
	fuzz_seed_shell(LIBRARY("-g -fno-asynchronous-unwind-tables"));
	fuzz_seed_shell(LIBRARY("-s -fno-asynchronous-unwind-tables"));
}
