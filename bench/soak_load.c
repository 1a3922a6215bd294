/*
 * A light load with something for every kind of profile: soak-load SECONDS
 *
 * It starts thread after thread, each under a new name. They burn CPU, allocate, touch fresh pages,
 * load a library and sleep. With 0 seconds it never ends.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler.h"

#define FRAME __attribute__((noinline))
#define MAX_BLOCK_BYTES (1 << 20)
#define TOUCHED_BYTES ((size_t)1 << 19)
#define BURST_NS (500 * NS_PER_US)
#define REST_US 100000
#define ROUNDS_PER_FORK 16

static void *kept[128];

static FRAME void burn_in_library(void)
{
	void *library = dlopen("libm.so.6", RTLD_NOW);
	double (*function)(double) = library ? dlsym(library, "tgamma") : NULL;

	if (!function)
		exit(EXIT_FAILURE);
	for (uint64_t until_ns = clock_mono_ns() + BURST_NS; clock_mono_ns() < until_ns;)
		for (int i = 1; i < 100; i++)
			function(i);
	dlclose(library);
}

static FRAME void allocate(void)
{
	void **slot = &kept[random() % ARRAY_SIZE(kept)];

	free(*slot);
	*slot = malloc(1 + random() % MAX_BLOCK_BYTES);
}

static FRAME void touch_pages(void)
{
	void *pages = mmap(NULL, TOUCHED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	if (pages == MAP_FAILED)
		exit(EXIT_FAILURE);
	memset(pages, 1, TOUCHED_BYTES);
	munmap(pages, TOUCHED_BYTES);
}

static void *run_round(void *unused)
{
	char name[16];

	snprintf(name, sizeof(name), "round-%d", gettid());
	prctl(PR_SET_NAME, name);
	burn_in_library();
	allocate();
	touch_pages();
	usleep(random() % (2 * REST_US));
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return EXIT_FAILURE;

	uint64_t life_ns = (uint64_t)(strtod(argv[1], NULL) * NS_PER_SEC);
	pthread_t thread;

	srandom(getpid());
	for (uint64_t end_ns = clock_mono_ns() + life_ns; !life_ns || clock_mono_ns() < end_ns;) {
		if (pthread_create(&thread, NULL, run_round, NULL) || pthread_join(thread, NULL))
			return EXIT_FAILURE;
		if (random() % ROUNDS_PER_FORK)
			continue;
		if (fork() == 0) {
			run_round(NULL);
			_exit(EXIT_SUCCESS);
		}
		wait(NULL);
	}
	return EXIT_SUCCESS;
}
