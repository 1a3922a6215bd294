/* Divides its time among three functions. After a line on stdin, parses() does 30% more work. */
#include <poll.h>
#include <stdio.h>

#define ROUNDS 100000

#define WORKER(name)                                                     \
	__attribute__((noipa)) static void name(long rounds)             \
	{                                                                \
		for (long i = 0, x = 1; i < rounds; i++)                 \
			__asm__ volatile("" : "=r"(x) : "0"(x * x + i)); \
	}

WORKER(parses)
WORKER(renders)
WORKER(compresses)

int main(void)
{
	puts("ready");
	fflush(stdout);
	for (;;) {
		parses(poll(&(struct pollfd){ .events = POLLIN }, 1, 0) ? ROUNDS * 13 / 10 :
									  ROUNDS);
		renders(ROUNDS);
		compresses(ROUNDS);
	}
}
