#include "base/starvation.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#define MAX_BYTES 4096

static bool read_proc(pid_t pid, const char *name, struct bytes *text)
{
	AUTO(free) char *path = xasprintf("/proc/%d/task/%d/%s", pid, pid, name);
	struct error err;

	return file_read(AT_FDCWD, path, MAX_BYTES, text, &err) == 0;
}

static bool is_runnable(pid_t pid)
{
	AUTO(bytes) struct bytes stat = {};
	const char *end = read_proc(pid, "stat", &stat) ? strrchr((char *)stat.items, ')') : NULL;

	return end && strncmp(end, ") R", 3) == 0;
}

bool starvation_holds_up(pid_t pid)
{
	AUTO(bytes) struct bytes children = {};

	/* Its child may end, and wake it, between two looks. */
	return is_runnable(pid) ||
	       (read_proc(pid, "children", &children) &&
		is_runnable((pid_t)strtol((char *)children.items, NULL, 10))) ||
	       is_runnable(pid);
}
