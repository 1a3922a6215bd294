/* A library that burns CPU in run and in the function that -DNAME names. */
#include "workload.h"

FRAME void NAME(int ms)
{
	spin(ms);
}

void run(int ms)
{
	NAME(ms);
}
