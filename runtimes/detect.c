#include "runtimes/detect.h"

#include <sys/uio.h>

#include "base/alloc.h"
#include "runtimes/runtime.h"

#define MAX_MAPPINGS 8192 /* other processes' labels wait while these are read */
#define PROBE_BYTES 4096

/*
 * Go's linker puts its note near the start of the file, unless told to leave out the build ID, and
 * its build information at the start of the data.
 */
static bool starts_like_go(pid_t pid, uint64_t addr)
{
	static const char note[] = "\4\0\0\0Go\0", info[] = "\xff Go buildinf:\x08";
	char page[PROBE_BYTES];
	struct iovec local = { page, sizeof(page) }, remote = { (void *)addr, sizeof(page) };

	return process_vm_readv(pid, &local, 1, &remote, 1, 0) == sizeof(page) &&
	       (memmem(page, sizeof(page), note, sizeof(note)) ||
		memmem(page, sizeof(page), info, sizeof(info) - 1));
}

const char *runtime_detect(pid_t pid, const char *exe_path)
{
	const struct runtime *runtime = runtime_of_path(exe_path);

	if (runtime)
		return runtime->name;

	AUTO(free) char *maps_path = xasprintf("/proc/%d/maps", pid);
	AUTO(file) FILE *maps = fopen(maps_path, "re");
	AUTO(free) char *line = NULL;
	size_t size = 0, seen = 0, probes = 0;

	for (; maps && seen < MAX_MAPPINGS && getline(&line, &size, maps) > 0; seen++) {
		char *path = strchr(line, '/'), *access = strchr(line, ' ');

		if (!path || !access || path - access < 4)
			continue;
		path[strcspn(path, "\n")] = '\0';
		/* The program's first mapping, and then its first that can be written. */
		if (strcmp(path, exe_path) == 0 && (!probes || (probes == 1 && access[2] == 'w'))) {
			probes++;
			if (starts_like_go(pid, strtoull(line, NULL, 16)))
				return RUNTIME_GO;
		}
		runtime = access[3] == 'x' ? runtime_of_path(path) : NULL;
		if (runtime)
			return runtime->name;
	}
	return seen ? RUNTIME_NATIVE : NULL;
}
