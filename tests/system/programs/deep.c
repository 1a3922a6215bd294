/* deep DEPTH MS: burns CPU in main, DEPTH frames of descend, bottom. */
#include "workload.h"

FRAME void bottom(int ms)
{
	spin(ms);
}

FRAME void descend(int depth, int ms)
{
	if (depth > 1)
		descend(depth - 1, ms);
	else
		bottom(ms);
}

int main(int argc, char **argv)
{
	descend(atoi(argv[1]), atoi(argv[2]));
	return 0;
}
