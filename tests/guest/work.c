/*
 * Known stacks and known allocations, for the guest tests.
 * Usage: work spin | sleep | crash | leak, or work allocate SHELL-COMMAND-TO-RUN-AFTERWARDS
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) static

static volatile unsigned long turns;
static void *volatile block;

FUNCTION void inner(void)
{
	for (;;)
		turns++;
}

FUNCTION void outer(void)
{
	inner();
}

FUNCTION void keep(void)
{
	for (int i = 0; i < 100; i++)
		block = malloc(1000);
}

FUNCTION void churn(void)
{
	for (int i = 0; i < 200; i++) {
		block = calloc(3, 16);
		free(block);
	}
}

FUNCTION void *in_thread(void *unused)
{
	for (int i = 0; i < 50; i++)
		block = aligned_alloc(64, 256);
	return NULL;
}

FUNCTION void crash(void)
{
	*(volatile char *)block = 0;
}

FUNCTION void leak(void)
{
	while ((block = malloc(1000)))
		memset(block, 1, 1000);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc == 2 && strcmp(argv[1], "spin") == 0)
		outer();
	if (argc == 2 && strcmp(argv[1], "sleep") == 0)
		return pause();
	if (argc == 2 && strcmp(argv[1], "crash") == 0)
		crash();
	if (argc == 2 && strcmp(argv[1], "leak") == 0)
		leak();
	keep();
	churn();
	return argc != 3 || pthread_create(&thread, NULL, in_thread, NULL) ||
	       pthread_join(thread, NULL) || system(argv[2]);
}
