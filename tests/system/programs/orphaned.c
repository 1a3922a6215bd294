/* orphaned MS: the main thread exits, while another allocates and then burns CPU. */
#include <pthread.h>

#include "workload.h"

static void *volatile kept;
static pthread_t leader;

FRAME void survivor(int ms)
{
	spin(ms);
}

FRAME void *worker(void *ms)
{
	kept = malloc(1000);
	pthread_join(leader, NULL);
	say_ready();
	survivor((int)(long)ms);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	leader = pthread_self();
	pthread_create(&thread, NULL, worker, (void *)atol(argv[1]));
	pthread_exit(NULL);
}
