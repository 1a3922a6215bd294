/*
 * prefork WORKERS MIB: forks workers, and says "ready". Each waits for the end of its input, then
 * leaks that much in blocks of 64 KiB, prints a dot and stays. With no workers it leaks by itself.
 */
#include <sys/wait.h>

#include "workload.h"

static void *volatile kept;

FRAME void leak(long mib)
{
	for (long i = 0; i < mib * 16; i++)
		kept = malloc(65536);
}

static int work(long mib)
{
	wait_for_input();
	leak(mib);
	return write(STDOUT_FILENO, ".", 1) != 1 || pause();
}

int main(int argc, char **argv)
{
	for (long i = atol(argv[1]); i > 0; i--)
		if (fork() == 0)
			return work(atol(argv[2]));
	say_ready();
	return wait(NULL) < 0 && work(atol(argv[2]));
}
