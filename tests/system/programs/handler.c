/* handler MS: burns CPU in on_signal, which interrupts main, outer, raise. */
#include <signal.h>

#include "workload.h"

static int burn_ms;

FRAME void on_signal(int number)
{
	spin(burn_ms);
}

FRAME void outer(void)
{
	raise(SIGUSR1);
}

int main(int argc, char **argv)
{
	burn_ms = atoi(argv[1]);
	signal(SIGUSR1, on_signal);
	outer();
	return 0;
}
