/* Usage: index-cost FILE... Prints what each file costs to index with a cold and a warm cache. */
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "indexer/indexer.h"
#include "objfile/files/vma.h"
#include "objfile/helper/index_helper.h"
#include "objfile/objfiles.h"

__attribute__((noreturn)) static void fail(const char *why)
{
	fprintf(stderr, "index-cost: %s\n", why);
	exit(1);
}

/* From the first request in a new run until the index is mapped. */
static double time_to_ready_ms(const char *cache_dir, const struct file_ref *ref)
{
	struct objfiles_options options = { .cache_dir = cache_dir };
	struct objfiles *files;
	struct error err;

	if (objfiles_start(&options, &files, &err) < 0)
		fail(err.text);

	uint64_t start_ns = clock_mono_ns();
	struct objfile *file = objfiles_get(files, ref);

	while (objfile_state(file) == OBJFILE_PENDING) {
		poll(&(struct pollfd){ objfiles_fd(files), POLLIN }, 1, -1);
		objfiles_collect(files);
	}

	uint64_t elapsed_ns = clock_mono_ns() - start_ns;

	if (objfile_state(file) != OBJFILE_READY)
		fail("the file has no index");
	objfiles_stop(files);
	return (double)elapsed_ns / NS_PER_MS;
}

static double parser_peak_mib(int fd)
{
	struct rusage usage;
	struct index *index;
	struct error err;
	int status;
	pid_t pid = fork();

	if (pid == 0)
		_exit(indexer_build(fd, &index, &err) < 0);
	if (pid < 0 || wait4(pid, &status, 0, &usage) < 0 || status)
		fail("the parser failed");
	return (double)usage.ru_maxrss / 1024;
}

/* Returns how many MiB it held. */
static double remove_cache(const char *path)
{
	AUTO(dir) DIR *dir = opendir(path);
	double bytes = 0;
	struct stat st;

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		if (fstatat(dirfd(dir), entry->d_name, &st, 0) == 0 &&
		    unlinkat(dirfd(dir), entry->d_name, 0) == 0)
			bytes += (double)st.st_size;
	}
	rmdir(path);
	return bytes / (1 << 20);
}

static void measure(const char *name)
{
	AUTO(free) char *path = realpath(name, NULL);
	AUTO(fd) int fd = open(name, O_RDONLY | O_CLOEXEC);
	char cache_dir[] = "/tmp/smolder-bench-XXXXXX";
	struct vma vma;

	if (!path || fd < 0 || !vma_probe_proc(fd, &vma) || !mkdtemp(cache_dir))
		fail("cannot open the file, or create a cache");

	struct file_ref ref = { vma.dev_major, vma.dev_minor, vma.ino, .path = path };
	double cold_ms = time_to_ready_ms(cache_dir, &ref);
	double warm_ms = time_to_ready_ms(cache_dir, &ref);
	double index_mib = remove_cache(cache_dir);

	printf("%s: cold %.1f ms, warm %.1f ms, parser peak %.1f MiB, index %.1f MiB\n", name,
	       cold_ms, warm_ms, parser_peak_mib(fd), index_mib);
}

int main(int argc, char **argv)
{
	index_helper_run_if_asked(argv, NULL);
	for (int i = 1; i < argc; i++)
		measure(argv[i]);
	return 0;
}
