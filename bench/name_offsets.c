/*
 * Usage: name-offsets names|lines CACHE_DIR DEBUG_DIRS FILE
 * Indexes FILE as the agent does, up to that stage. Then, for each hex file offset on stdin, prints
 * a line of tab-separated frames. The last line is the cost: ms to names, ms in all, and peak KiB.
 */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "objfile/files/vma.h"
#include "objfile/helper/index_helper.h"
#include "objfile/objfiles.h"

#define MAX_FRAMES 256
#define REAP_US 200000

__attribute__((noreturn)) static void fail(const char *why)
{
	fprintf(stderr, "name-offsets: %s\n", why);
	exit(1);
}

static double settle_ms(struct objfiles *files, uint64_t start_ns)
{
	while (objfiles_pending(files) || objfiles_lines_pending(files)) {
		poll(&(struct pollfd){ objfiles_fd(files), POLLIN }, 1, -1);
		objfiles_collect(files);
	}
	return (double)(clock_mono_ns() - start_ns) / NS_PER_MS;
}

static void print_frames(const struct index *index)
{
	for (char line[32]; fgets(line, sizeof(line), stdin);) {
		struct index_frame frames[MAX_FRAMES];
		size_t count = index_frames(index, strtoull(line, NULL, 16), frames, MAX_FRAMES);

		for (size_t i = 0; i < count; i++)
			printf("%s\t%s:%u\t", frames[i].name, frames[i].file, frames[i].line);
		putchar('\n');
	}
}

int main(int argc, char **argv)
{
	index_helper_run_if_asked(argv, NULL);
	if (argc != 5)
		fail("usage: name-offsets names|lines CACHE_DIR DEBUG_DIRS FILE");

	struct objfiles_options options = { .cache_dir = argv[2], .debug_dirs = argv[3] };
	AUTO(free) char *path = realpath(argv[4], NULL);
	AUTO(fd) int fd = open(argv[4], O_RDONLY | O_CLOEXEC);
	struct objfiles *files;
	struct rusage usage;
	struct error err;
	struct vma vma;

	if (!path || fd < 0 || !vma_probe_proc(fd, &vma))
		fail("cannot open the file");
	if (objfiles_start(&options, &files, &err) < 0)
		fail(err.text);

	uint64_t start_ns = clock_mono_ns();
	struct objfile *file = objfiles_get(
		files, &(struct file_ref){ vma.dev_major, vma.dev_minor, vma.ino, .path = path });
	double names_ms = settle_ms(files, start_ns);

	if (strcmp(argv[1], "lines") == 0)
		objfiles_want_lines(files, file);

	double all_ms = settle_ms(files, start_ns);

	if (!objfile_index(file))
		fail("the file has no index");
	print_frames(objfile_index(file));
	usleep(REAP_US); /* a parser's peak reaches us once the helper has reaped its worker */
	objfiles_stop(files);
	getrusage(RUSAGE_CHILDREN, &usage);
	printf("%.1f %.1f %ld\n", names_ms, all_ms, usage.ru_maxrss);
	return 0;
}
