/* grower MIB: touches new memory in `grows`, taken from mmap, and old memory in `reuses`. */
#include <sys/mman.h>
#include <sys/prctl.h>

#include "workload.h"

INLINE void touch(volatile char *memory, size_t size)
{
	for (size_t at = 0; at < size; at += 4096)
		memory[at] = 1;
}

FRAME void grows(char *memory, size_t size)
{
	touch(memory, size);
}

FRAME void reuses(char *memory, size_t size)
{
	touch(memory, size);
}

int main(int argc, char **argv)
{
	size_t size = (size_t)atoi(argv[1]) << 20;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	grows(memory, size);
	reuses(memory, size);
	return 0;
}
