/*
 * Does as its input says, a line at a time, and answers each with "ok N", where N counts the lines:
 *   hold COUNT SIZE     allocates blocks that it remembers, and does not touch
 *   drop                frees those
 *   leak COUNT SIZE     allocates blocks, and fills them
 *   map COUNT SIZE      maps memory, and fills it
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#define MAX_HELD (1 << 20)

static void *held[MAX_HELD], *volatile kept;
static long nr_held;

FRAME void hold(long count, size_t size)
{
	while (count--)
		held[nr_held++] = malloc(size);
}

FRAME void leak(long count, size_t size)
{
	while (count--)
		kept = memset(malloc(size), 1, size);
}

FRAME void map(long count, size_t size)
{
	while (count--) {
		void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
				0);

		madvise(at, size, MADV_NOHUGEPAGE);
		kept = memset(at, 1, size);
	}
}

int main(void)
{
	char line[64];

	say_ready();
	for (int nth = 1; fgets(line, sizeof(line), stdin); nth++) {
		char *rest;
		long count = strtol(line + strcspn(line, " "), &rest, 10);
		size_t size = strtoul(rest, NULL, 10);

		while (*line == 'd' && nr_held)
			free(held[--nr_held]);
		if (*line != 'd')
			(*line == 'h' ? hold : *line == 'l' ? leak : map)(count, size);
		dprintf(STDOUT_FILENO, "ok %d\n", nth);
	}
	return 0;
}
