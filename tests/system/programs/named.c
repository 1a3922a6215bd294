/* named MS: burns CPU in the function that -DNAME names. Every build has the same layout. */
#include "workload.h"

FRAME void NAME(int ms)
{
	spin(ms);
}

int main(int argc, char **argv)
{
	say_ready();
	NAME(atoi(argv[1]));
	return 0;
}
