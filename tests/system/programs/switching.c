/*
 * An allocator of the program's own, which yields to another coroutine in the middle of each call.
 */
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include "workload.h"

static char pool[1 << 20] __attribute__((aligned(16))), other_stack[1 << 16];
static size_t used;
static ucontext_t contexts[2];
static int running = -1;
static void *volatile kept;

FRAME void *malloc(size_t size)
{
	if (running >= 0) {
		running = !running;
		swapcontext(&contexts[!running], &contexts[running]);
	}
	used += (size + 15) & ~15ul;
	return pool + used - ((size + 15) & ~15ul);
}

FRAME void free(void *ptr)
{
}

FRAME void other(void)
{
	for (;;)
		kept = malloc(32);
}

FRAME void undisturbed(void)
{
	kept = malloc(1000);
}

int main(void)
{
	getcontext(&contexts[1]);
	contexts[1].uc_stack = (stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) };
	makecontext(&contexts[1], other, 0);
	running = 0;
	for (int i = 0; i < 500; i++)
		kept = malloc(64);
	running = -1;
	undisturbed();
	return used != 500 * 64 + 499 * 32 + 1008;
}
