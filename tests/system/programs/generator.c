/*
 * generator map|unchanged-map|dump anon|memfd [stale|foreign|link]: runs generated code as "first"
 * and then as "second", and says so in a perf map or a jitdump file. An unchanged map has only the
 * first name. The last word spoils the map.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "workload.h"

/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";

FRAME void early(void)
{
	spin(150);
}

FRAME void late(void)
{
	spin(150);
}

static void announce(FILE *file, int is_dump, void *start, const char name[8])
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	uint64_t load[] = { 64UL << 32,
			    now.tv_sec * 1000000000UL + now.tv_nsec,
			    0,
			    0,
			    (uintptr_t)start,
			    sizeof(code),
			    0,
			    0 };

	strcpy((char *)&load[7], name);
	if (is_dump)
		fwrite(load, sizeof(load), 1, file);
	else
		fprintf(file, "%p %zx %s\n", start, sizeof(code), name);
	fflush(file);
}

static int spoil(const char *path, const char *how)
{
	if (strcmp(how, "stale") == 0)
		return utimensat(AT_FDCWD, path, (struct timespec[]){ { 1 }, { 1 } }, 0);
	if (strcmp(how, "foreign") == 0)
		return chown(path, 1234, 1234);
	return rename(path, "/tmp/other") || symlink("other", path);
}

int main(int argc, char **argv)
{
	int is_dump = strcmp(argv[1], "dump") == 0, in_memfd = strcmp(argv[2], "memfd") == 0;
	int memfd = memfd_create("code", 0);
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62 };
	char path[64];

	sprintf(path, is_dump ? "/tmp/jit-%d.dump" : "/tmp/perf-%d.map", getpid());

	FILE *file = fopen(path, "w+");

	if (!file || ftruncate(memfd, 4096) < 0)
		return 1;

	void *start = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_SHARED | (in_memfd ? 0 : MAP_ANONYMOUS), in_memfd ? memfd : -1, 0);
	void (*generated)(void (*)(void)) = memcpy(start, code, sizeof(code));

	if (is_dump) {
		fwrite(header, sizeof(header), 1, file);
		if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) ==
		    MAP_FAILED)
			return 1;
	}
	announce(file, is_dump, start, (char[8]){ "first" });
	if (argc > 3 && spoil(path, argv[3]))
		return 1;
	if (argc > 3)
		file = fopen("/dev/null", "w");
	generated(early);
	if (strcmp(argv[1], "unchanged-map") != 0)
		announce(file, is_dump, start, (char[8]){ "second" });
	generated(late);
	return 0;
}
