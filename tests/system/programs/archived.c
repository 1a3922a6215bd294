/* A library that needs nothing, and burns a little CPU in run and in the function of -DNAME. */
#include "workload.h"

static FRAME void NAME(void)
{
	for (int i = 0; i < 1000000; i++)
		__asm__ volatile("");
}

void run(void)
{
	NAME();
}
