#include "agent/limits/own_cgroup.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define MAX_FILE_BYTES ((size_t)64 << 20)
#define NONE UINT64_MAX
/* Version 1 has no word for no limit, and shows a number near 2^63. */
#define UNLIMITED_FROM (UINT64_C(1) << 60)

/* NULL if it cannot be read. */
static char *read_text(const char *dir, const char *name)
{
	AUTO(free) char *path = xasprintf("%s/%s", dir, name);
	AUTO(bytes) struct bytes text = {};
	struct error err;

	return file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, &err) < 0 ?
		       NULL :
		       (char *)TAKE(text.items);
}

/* The number after the first @key in the file. Neither "max" nor -1 is one. */
static uint64_t read_number(const char *dir, const char *name, const char *key)
{
	AUTO(free) char *text = read_text(dir, name);
	const char *at = text ? strstr(text, key) : NULL;
	char *end = NULL;
	uint64_t number = at ? strtoull(at + strlen(key), &end, 10) : NONE;

	return !at || end == at + strlen(key) || number >= UNLIMITED_FROM ? NONE : number;
}

static bool has_item(const char *list, const char *item)
{
	AUTO(free) char *all = xasprintf(",%s,", list);
	AUTO(free) char *wanted = xasprintf(",%s,", item);

	return strstr(all, wanted);
}

/* "id parent device root mount-point options... - type source super-options" */
static char *mounted_at(const char *proc_self, const char *controller, const char *path,
			size_t *mount_len)
{
	AUTO(free) char *mounts = read_text(proc_self, "mountinfo");

	for (char *rest = mounts, *line; (line = strsep(&rest, "\n"));) {
		const char *type = strstr(line, controller ? " - cgroup " : " - cgroup2 ");
		const char *root = NULL;

		if (!type || (controller && !has_item(strrchr(type, ' ') + 1, controller)))
			continue;
		for (int field = 0; field < 4; field++)
			root = strsep(&line, " ");

		const char *point = strsep(&line, " ");
		size_t hidden = root && strcmp(root, "/") != 0 ? strlen(root) : 0;

		if (!point || strncmp(path, root, hidden) != 0 || !strchr("/", path[hidden]))
			continue;
		*mount_len = strlen(point);
		return xasprintf("%s%s", point, strcmp(path, "/") != 0 ? path + hidden : "");
	}
	return NULL;
}

/* A controller belongs to the v1 hierarchy that names it, and failing that to v2. */
static char *find_dir(const char *proc_self, const char *controller, size_t *mount_len)
{
	AUTO(free) char *list = read_text(proc_self, "cgroup");
	const char *unified = NULL;

	for (char *rest = list, *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");

		const char *controllers = strsep(&line, ":");

		if (line && has_item(controllers, controller))
			return mounted_at(proc_self, controller, line, mount_len);
		if (line && !*controllers)
			unified = line;
	}
	return unified ? mounted_at(proc_self, NULL, unified, mount_len) : NULL;
}

static uint64_t memory_limit_of(const char *dir)
{
	uint64_t limit =
		MIN(read_number(dir, "memory.max", ""), read_number(dir, "memory.high", ""));

	return MIN(limit, read_number(dir, "memory.limit_in_bytes", ""));
}

/* What the kernel cannot take back from it without swap. */
static uint64_t memory_held_in(const char *dir)
{
	uint64_t bytes = read_number(dir, "memory.stat", "total_rss ");

	if (bytes == NONE)
		bytes = read_number(dir, "memory.stat", "anon ");
	return bytes == NONE ? 0 : bytes;
}

static uint64_t cpu_limit_of(const char *dir)
{
	uint64_t quota =
		MIN(read_number(dir, "cpu.max", ""), read_number(dir, "cpu.cfs_quota_us", ""));
	uint64_t period =
		MIN(read_number(dir, "cpu.max", " "), read_number(dir, "cpu.cfs_period_us", ""));

	return quota == NONE || period == NONE || !period ?
		       NONE :
		       (uint64_t)((double)quota / (double)period * 1e6);
}

static uint64_t least_from(const char *dir, size_t mount_len, uint64_t (*limit_of)(const char *dir))
{
	AUTO(free) char *at = xstrdup(dir);
	uint64_t least = limit_of(at);

	for (char *slash; (slash = strrchr(at + mount_len, '/'));) {
		*slash = '\0';
		least = MIN(least, limit_of(at));
	}
	return least;
}

struct own_cgroup own_cgroup_read(const char *proc_self)
{
	struct own_cgroup cgroup = { NONE, NONE };
	size_t mount_len = 0;
	AUTO(free) char *memory = find_dir(proc_self, "memory", &mount_len);

	if (memory)
		cgroup.memory_bytes = least_from(memory, mount_len, memory_limit_of);
	if (memory && cgroup.memory_bytes != NONE)
		cgroup.memory_bytes -= MIN(cgroup.memory_bytes, memory_held_in(memory));

	AUTO(free) char *cpu = find_dir(proc_self, "cpu", &mount_len);

	if (cpu)
		cgroup.cpu_ppm = least_from(cpu, mount_len, cpu_limit_of);
	return cgroup;
}
