/* doomed HOW: works for a moment, and after a line on stdin, dies in the way that HOW names. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "workload.h"

#define BLOCK_BYTES (256 * 1024)
#define IDLE_THREADS 4
#define LOOPS 200

static sigjmp_buf recovered;
void *volatile kept;

FRAME static void faults(void)
{
	*(volatile int *)kept = 1;
}

FRAME static void gives_up(void)
{
	abort();
}

FRAME static void *leaks(void)
{
	return malloc(BLOCK_BYTES);
}

FRAME static void fills(void *block)
{
	kept = memset(block, 1, BLOCK_BYTES);
}

static void recover(int number)
{
	siglongjmp(recovered, 1);
}

static void *rest(void *unused)
{
	pause();
	return NULL;
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "";
	pthread_t thread;

	for (int i = 0; i < IDLE_THREADS; i++)
		pthread_create(&thread, NULL, rest, NULL);
	say_ready();
	wait_for_input();
	if (strcmp(how, "loop") == 0) {
		for (int i = 0; i < LOOPS; i++) {
			if (fork() == 0)
				faults();
			wait(NULL);
		}
		return 0;
	}
	if (strcmp(how, "now") != 0)
		spin(200);
	if (strcmp(how, "abort") == 0)
		gives_up();
	while (strcmp(how, "leak") == 0) {
		fills(leaks());
		usleep(2000);
	}
	if (strcmp(how, "recover") == 0)
		signal(SIGSEGV, recover);
	if (!sigsetjmp(recovered, 1))
		faults();
	raise(SIGKILL);
}
