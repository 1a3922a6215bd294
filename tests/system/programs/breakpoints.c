/* For each byte of input, says whether malloc has a breakpoint. An 'f' first forks a child to ask.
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
		dprintf(STDOUT_FILENO,
			memcmp(original, code, sizeof(original)) ? "probed\n" : "clean\n");
	}
	return 0;
}
