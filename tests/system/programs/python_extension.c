/* Native code for python_work.py, which calls it through ctypes, and so without the GIL. */
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096

void native_spin(long ms)
{
	struct timespec start, now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	do {
		for (volatile int i = 0; i < 20000; i++)
			;
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < ms);
}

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
