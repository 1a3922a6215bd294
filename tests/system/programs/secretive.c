/* secretive MS: works and allocates, with $SECRET all over its stack and in its heap. */
#include <string.h>

#include "workload.h"

FRAME void guard(const char *secret)
{
	size_t size = strlen(secret) + 1;
	char copies[8192], *block = malloc(1 << 20);

	for (size_t at = 0; at + size <= sizeof(copies); at += size)
		memcpy(copies + at, secret, size);
	memcpy(block, copies, size);
	spin(5);
	__asm__ volatile("" : : "r"(copies), "r"(block) : "memory");
	free(block);
}

int main(int argc, char **argv)
{
	const char *secret = getenv("SECRET");

	say_ready();
	while (secret && thread_cpu_ms() < atof(argv[1]))
		guard(secret);
	return 0;
}
