/* in_kernel MS: spends its time in read(2), below main, outer, read_zeroes. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "workload.h"

static char buffer[1 << 20];

FRAME void read_zeroes(int fd)
{
	if (syscall(SYS_read, fd, buffer, sizeof(buffer)) < 0)
		exit(1);
}

FRAME void outer(int ms)
{
	int fd = open("/dev/zero", O_RDONLY);

	FOR_CPU_MS(ms)
		for (int i = 0; i < 16; i++)
			read_zeroes(fd);
}

int main(int argc, char **argv)
{
	outer(atoi(argv[1]));
	return 0;
}
