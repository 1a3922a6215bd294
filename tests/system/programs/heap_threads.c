/*
 * heap_threads CALLS: after a byte of input or its end, eight threads allocate at once.
 *
 * Thread N calls site_N, which uses an allocator function of its own, CALLS * (N + 1) times for
 * 64 * (N + 1) bytes. It keeps every tenth block. main frees the others of odd threads, and even
 * threads free their own. Then the program says "done" and waits for input again.
 */
#include <malloc.h>
#include <pthread.h>

#include "workload.h"

#define THREADS 8
#define MAX_CALLS 10000

FRAME void *site_0(size_t size)
{
	return malloc(size);
}

FRAME void *site_1(size_t size)
{
	return calloc(size / 8, 8);
}

FRAME void *site_2(size_t size)
{
	return realloc(NULL, size);
}

FRAME void *site_3(size_t size)
{
	return reallocarray(NULL, size / 4, 4);
}

FRAME void *site_4(size_t size)
{
	return aligned_alloc(64, size);
}

FRAME void *site_5(size_t size)
{
	return memalign(16, size);
}

FRAME void *site_6(size_t size)
{
	void *block;

	return posix_memalign(&block, 16, size) == 0 ? block : NULL;
}

FRAME void *site_7(size_t size)
{
	return valloc(size);
}

static void *(*const sites[THREADS])(size_t) = { site_0, site_1, site_2, site_3,
						 site_4, site_5, site_6, site_7 };
static void *for_main[THREADS][MAX_CALLS];
static pthread_barrier_t start;
static long calls;

FRAME void *worker(void *arg)
{
	long n = (long)arg;

	pthread_barrier_wait(&start);
	for (long i = 0; i < calls * (n + 1); i++) {
		void *block = sites[n](64 * (n + 1));

		if (i % 10 && n % 2)
			for_main[n][i] = block;
		else if (i % 10)
			free(block);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	calls = atol(argv[1]);
	if (calls * THREADS > MAX_CALLS)
		return 2;
	pthread_barrier_init(&start, NULL, THREADS);
	say_ready();
	wait_for_input();
	for (long n = 0; n < THREADS; n++)
		pthread_create(&threads[n], NULL, worker, (void *)n);
	for (long n = 0; n < THREADS; n++) {
		pthread_join(threads[n], NULL);
		for (long i = 0; i < MAX_CALLS; i++)
			if (for_main[n][i])
				free(for_main[n][i]);
	}
	if (write(STDOUT_FILENO, "done\n", 5) != 5)
		return 1;
	wait_for_input();
	return 0;
}
