/* from_memfd PROGRAM ARG...: copies a program into a memfd, and runs it from there. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int from = open(argv[1], O_RDONLY | O_CLOEXEC), to = memfd_create("payload", MFD_CLOEXEC);

	while (sendfile(to, from, NULL, 1 << 20) > 0)
		;
	fexecve(to, argv + 1, environ);
	return 1;
}
