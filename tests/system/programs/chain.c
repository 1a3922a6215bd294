/* chain MS: burns CPU in main, outer, middle, inner. Each frame has another shape. */
#include <alloca.h>

#include "workload.h"

FRAME void inner(int ms)
{
	spin(ms);
}

/* Its frame's size is known only at run time, so it is found through rbp. */
FRAME void middle(int ms)
{
	__asm__ volatile("" : : "r"(alloca(ms % 64 + 1)) : "memory");
	inner(ms);
}

FRAME void outer(int ms)
{
	char large[5000];

	__asm__ volatile("" : : "r"(large) : "memory");
	middle(ms);
}

int main(int argc, char **argv)
{
	say_ready();
	outer(atoi(argv[1]));
	return 0;
}
