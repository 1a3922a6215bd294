/* Usage: unit-tests [--list | NAME...]. With no names, runs every test. */
#include "tests/unit/check.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/helpers.h"
#include "base/hash.h"
#include "base/vec.h"

#define TIME_LIMIT_SEC 120

struct test {
	const char *name;
	void (*run)(void);
};

static VEC(struct test) tests;
static char tmp_dir[64];

void check_register(const char *name, void (*run)(void))
{
	vec_push(&tests, (struct test){ name, run });
}

void check_fail(const char *file, int line, const char *fmt, ...)
{
	va_list args;

	fprintf(stderr, "%s:%d: ", file, line);
	va_start(args, fmt);
	vfprintf(stderr, fmt, args);
	va_end(args);
	fputc('\n', stderr);
	_exit(1);
}

uint64_t check_random(void)
{
	static uint64_t counter;

	return hash_combine(0x5eed, ++counter);
}

const char *check_tmp_dir(void)
{
	return tmp_dir;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *ftw)
{
	return remove(path);
}

static bool passes(const struct test *test)
{
	snprintf(tmp_dir, sizeof(tmp_dir), "/tmp/smolder-test-XXXXXX");
	CHECK(mkdtemp(tmp_dir));
	fflush(stdout);

	pid_t pid = fork();
	int status = 1;

	if (pid == 0) {
		alarm(TIME_LIMIT_SEC);
		test->run();
		exit(0);
	}
	CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
	nftw(tmp_dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return status == 0;
}

int main(int argc, char **argv)
{
	bool list = argc == 2 && strcmp(argv[1], "--list") == 0;
	int passed = 0, failed = 0;

	helpers_run_if_asked(argv);
	vec_for_each(test, &tests) {
		bool chosen = argc == 1;

		for (int i = 1; i < argc; i++)
			chosen |= strcmp(argv[i], test->name) == 0;
		if (list) {
			puts(test->name);
		} else if (chosen && passes(test)) {
			passed++;
		} else if (chosen) {
			printf("FAILED %s\n", test->name);
			failed++;
		}
	}
	if (list)
		return 0;
	printf("%d passed, %d failed\n", passed, failed);
	return failed || !passed;
}
