/*
 * For each byte of input, says whether malloc has a breakpoint. An 'f' first forks a child to ask.
 * After an 'a' it allocates until the breakpoint goes, and says how many ms of CPU time that took.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "workload.h"

int main(void)
{
	const void *code = dlsym(RTLD_DEFAULT, "malloc");
	char original[16], byte;

	memcpy(original, code, sizeof(original));
	say_ready();
	while (read(STDIN_FILENO, &byte, 1) == 1) {
		if (byte == 'f' && fork() > 0)
			pause();
		if (byte == 'a') {
			double start_ms = thread_cpu_ms();

			while (memcmp(original, code, sizeof(original)) != 0 &&
			       thread_cpu_ms() < start_ms + 5000)
				free(malloc(1000));
			dprintf(STDOUT_FILENO, "%.0f\n", thread_cpu_ms() - start_ms);
			continue;
		}
		dprintf(STDOUT_FILENO,
			memcmp(original, code, sizeof(original)) ? "probed\n" : "clean\n");
	}
	return 0;
}
