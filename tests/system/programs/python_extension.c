/* Native code for python_work.py, which calls it through ctypes, and so without the GIL. */
#include <stdlib.h>
#include <sys/mman.h>

#include "native_spin.h"

#define PAGE 4096

void native_sleep(long ms)
{
	usleep(ms * 1000);
}

void native_call(void (*callback)(void))
{
	callback();
}

void *native_allocate(long size)
{
	return malloc(size);
}

void native_touch(long pages)
{
	char *at = mmap(NULL, pages * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(at, pages * PAGE, MADV_NOHUGEPAGE);
	for (long i = 0; i < pages; i++)
		at[i * PAGE] = 1;
}
