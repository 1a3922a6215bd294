/* life kill|exec|fork: a heap that swells, shrinks and leaks, and then meets that end. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "workload.h"

static void *blocks[1000];

FRAME void swell(int count)
{
	for (int i = 0; i < count; i++)
		blocks[i] = malloc(1000);
}

FRAME void leak(int count)
{
	for (int i = 0; i < count; i++)
		blocks[i] = malloc(100);
}

FRAME void in_child(void)
{
	free(blocks[0]);
	blocks[1] = malloc(7);
}

static void shrink(int count)
{
	for (int i = 0; i < count; i++)
		free(blocks[i]);
}

int main(int argc, char **argv)
{
	for (int count = 500; count <= 1000; count += 500) {
		swell(count);
		shrink(count);
	}
	swell(300);
	shrink(300);
	leak(50);
	if (strcmp(argv[1], "kill") == 0)
		raise(SIGKILL);
	if (strcmp(argv[1], "exec") == 0)
		execl(argv[0], argv[0], "exit", NULL);
	if (strcmp(argv[1], "fork") == 0 && fork() == 0)
		in_child();
	wait(NULL);
	return 0;
}
