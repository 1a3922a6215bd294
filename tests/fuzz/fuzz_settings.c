/* A settings file, through to the parser of each value. */
#include "base/alloc.h"
#include "config/config.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(const uint8_t *data, size_t size)
{
	AUTO(fd) int fd = fuzz_file(data, size);
	AUTO(free) char *flag = xasprintf("--config=/proc/self/fd/%d", fd);
	AUTO(config) struct config config = { 0 };
	char *argv[] = { "smolder", flag, NULL }, *envp[] = { NULL };
	struct error err;

	if (config_load(&config, argv, envp, &err) < 0)
		fuzz_touch(err.text);
}

void fuzz_seeds(void)
{
	fuzz_seed_text("# comment\nfrequency = 19\ninterval = 10s\nprofile = cpu,memory\npid = 1\n"
		       "label = region=north\nunwind-table-size = 4MiB\nunwinder = copy\n"
		       "url = http://localhost:4040\n");
}
