/* threads MS NAME...: for each name, a thread that burns CPU in worker. Prints its pid. */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "workload.h"

#define MAX_THREADS 16

static int burn_ms;

FRAME void *worker(void *name)
{
	spin(burn_ms);
	return NULL;
}

FRAME void *named_thread(void *name)
{
	prctl(PR_SET_NAME, name);
	return worker(name);
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	int count = argc - 2;

	burn_ms = atoi(argv[1]);
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, named_thread, argv[i + 2]);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	printf("%d\n", getpid());
	return 0;
}
