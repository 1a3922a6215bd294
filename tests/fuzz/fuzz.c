/*
 * Joins a target to libFuzzer. With FUZZ_SEEDS=DIR, the program writes its seeds there and exits.
 */
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

#include "base/alloc.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *seed_dir;
static int nr_seeds;

void fuzz_fail(const char *what)
{
	fprintf(stderr, "fuzz: failed: %s\n", what);
	abort();
}

static char *next_seed_path(void)
{
	return xasprintf("%s/seed-%d", seed_dir, ++nr_seeds);
}

void fuzz_seed(const void *data, size_t size)
{
	AUTO(free) char *path = next_seed_path();
	AUTO(file) FILE *file = fopen(path, "we");

	FUZZ_CHECK(file && fwrite(data, 1, size, file) == size);
}

void fuzz_seed_shell(const char *command)
{
	AUTO(free) char *path = next_seed_path();

	setenv("SEED", path, true);
	if (system(command) != 0 || access(path, R_OK) < 0) /* NOLINT(cert-env33-c) */
		fuzz_fail(command);
}

int fuzz_file(const void *data, size_t size)
{
	int fd = memfd_create("fuzz", MFD_CLOEXEC);

	FUZZ_CHECK(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
	return fd;
}

void fuzz_touch(const char *text)
{
	for (const volatile char *at = text; *at;)
		at++;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	seed_dir = getenv("FUZZ_SEEDS");
	if (!seed_dir)
		return 0;
	fuzz_seeds();
	exit(nr_seeds ? 0 : 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one(data, size);
	return 0;
}
