/*
 * neighbour maps COUNT: maps its own file as code that many times, in bursts.
 * neighbour names COUNT: writes a perf map with that many names, the last for a "hot" function.
 * Then it says that it is ready, and works a little at a time, in that function if it has one.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";

typedef void caller(void (*callee)(void));

FRAME void work(void)
{
	spin(2);
}

static caller *generate(int nr_names)
{
	void *start = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	sprintf(path, "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "w");

	for (int i = 1; i < nr_names; i++)
		fprintf(map, "%x 10 cold_%0100d\n", 0x10000 + i * 16, i);
	fprintf(map, "%p %zx hot\n", start, sizeof(code));
	fclose(map);
	return memcpy(start, code, sizeof(code));
}

int main(int argc, char **argv)
{
	caller *generated = strcmp(argv[1], "names") == 0 ? generate(atoi(argv[2])) : NULL;
	int fd = open("/proc/self/exe", O_RDONLY);

	for (int i = 0; !generated && i < atoi(argv[2]); i++)
		if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED ||
		    (i % 300 == 0 && usleep(5000)))
			return 1;
	say_ready();
	for (;;) {
		if (generated)
			generated(work);
		else
			work();
		usleep(50000);
	}
}
