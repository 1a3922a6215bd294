/* forks MS: a parent and its child, with no exec, each burn CPU in a function of their own. */
#include <stdio.h>
#include <sys/wait.h>

#include "workload.h"

FRAME void in_parent(int ms)
{
	spin(ms);
}

FRAME void in_child(int ms)
{
	spin(ms);
}

int main(int argc, char **argv)
{
	pid_t child = fork();

	if (child == 0) {
		in_child(atoi(argv[1]));
		return 0;
	}
	in_parent(atoi(argv[1]));
	printf("%d %d\n", getpid(), child);
	return waitpid(child, NULL, 0) != child;
}
