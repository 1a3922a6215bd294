#include "runtimes/detect.h"

#include "base/alloc.h"
#include "process/read/maps_file.h"
#include "process/read/target_memory.h"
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

	return target_memory_read(pid, addr, page, sizeof(page)) &&
	       (memmem(page, sizeof(page), note, sizeof(note)) ||
		memmem(page, sizeof(page), info, sizeof(info) - 1));
}

const char *runtime_detect(pid_t pid, const char *exe_path)
{
	const struct runtime *runtime = runtime_of_path(exe_path);

	if (runtime)
		return runtime->name;

	AUTO(maps_file) struct maps_file maps = maps_file_of(pid);
	size_t seen = 0, pages_read = 0;

	for (struct vma vma; seen < MAX_MAPPINGS && maps_file_next(&maps, &vma); seen++) {
		/* The program's first mapping, and then its first that can be written. */
		if (strcmp(vma.path, exe_path) == 0 &&
		    (!pages_read || (pages_read == 1 && vma.is_writable))) {
			pages_read++;
			if (starts_like_go(pid, vma.start))
				return RUNTIME_GO;
		}
		runtime = vma.is_code && vma.path[0] == '/' ? runtime_of_path(vma.path) : NULL;
		if (runtime)
			return runtime->name;
	}
	return seen ? RUNTIME_NATIVE : NULL;
}
