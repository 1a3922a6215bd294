/* faulting: takes page faults as fast as it can, at the end of paths that seldom repeat. */
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

static volatile char *page;

FRAME void descend(uint64_t path, int depth) /* NOLINT(misc-no-recursion) */
{
	if (!depth) {
		*page = 1;
		madvise((void *)page, 4096, MADV_DONTNEED);
	} else if (path & 1) {
		descend(path >> 1, depth - 1);
		__asm__ volatile("nop");
	} else {
		descend(path >> 1, depth - 1);
		__asm__ volatile("nop; nop");
	}
}

int main(void)
{
	page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (uint64_t path = 1;; path = path * 6364136223846793005ULL + 1)
		descend(path >> 16, 40);
}
