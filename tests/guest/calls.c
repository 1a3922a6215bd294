/* calls MS: a thread that calls through frames of every shape, down to a leaf with none. */
#include <pthread.h>

#include "../system/programs/workload.h"

static volatile long sink;

FRAME long leaf(long x)
{
	return x * x + 3;
}

FRAME long large(long x)
{
	volatile char room[5000];

	room[0] = (char)x;
	return leaf(x) + room[0];
}

FRAME long sized(long x)
{
	volatile char *room = __builtin_alloca((x & 63) + 1);

	*room = 1;
	return large(x) + *room;
}

FRAME long framed(long x)
{
	return sized(x) + 1;
}

FRAME void *worker(void *ms)
{
	for (double end = strtod(ms, NULL); thread_cpu_ms() < end;)
		for (int i = 0; i < 20000; i++)
			sink = framed(i);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, worker, argv[1]) || pthread_join(thread, NULL);
}
