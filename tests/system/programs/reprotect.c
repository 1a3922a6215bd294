/* Makes its own code writable and read-only again between bursts of work, as a hot patcher does. */
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

FRAME void work(void)
{
	spin(20);
}

int main(void)
{
	void *page = (void *)((uintptr_t)work & ~(uintptr_t)4095);

	for (int i = 0; i < 20; i++) {
		work();
		if (mprotect(page, 4096, PROT_READ | PROT_EXEC | (i % 2 ? 0 : PROT_WRITE)) < 0)
			return 1;
	}
	return 0;
}
