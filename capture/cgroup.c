#include "capture/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"

#define MAX_LIST_BYTES ((size_t)32 << 20)

/* The number of the v1 hierarchy that has a controller, or the name, in @mount's options. */
static uint64_t hierarchy_of_mount(const struct mntent *mount)
{
	AUTO(bytes) struct bytes list = {};
	struct error err;

	if (file_read(AT_FDCWD, "/proc/self/cgroup", MAX_LIST_BYTES, &list, &err) < 0)
		return 0;
	for (char *rest = (char *)list.items, *line; (line = strsep(&rest, "\n"));) {
		const char *number = strsep(&line, ":"), *controller = strsep(&line, ":,");

		if (controller && *controller && hasmntopt(mount, controller))
			return strtoull(number, NULL, 10);
	}
	return 0;
}

static uint64_t hierarchy_of_device(dev_t device)
{
	AUTO(file) FILE *mounts = fopen("/proc/self/mounts", "re");
	struct stat st;

	for (struct mntent *mount; mounts && (mount = getmntent(mounts));)
		if (strcmp(mount->mnt_type, "cgroup") == 0 && stat(mount->mnt_dir, &st) == 0 &&
		    st.st_dev == device)
			return hierarchy_of_mount(mount);
	return 0;
}

static bool identify(const char *path, struct scope_cgroup *scope)
{
	struct statfs fs;
	struct stat st;

	if (statfs(path, &fs) < 0 || stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
		return false;
	scope->id = st.st_ino;
	scope->hierarchy = fs.f_type == CGROUP_SUPER_MAGIC ? hierarchy_of_device(st.st_dev) : 0;
	return scope->hierarchy || fs.f_type == CGROUP2_SUPER_MAGIC;
}

int cgroup_dir_init(struct cgroup_dir *dir, const char *name, struct error *err)
{
	static const char *const roots[] = { "", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/",
					     "/sys/fs/cgroup/systemd/" };

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		AUTO(free) char *path = xasprintf("%s%s", roots[i], name);

		if (identify(path, &dir->scope)) {
			dir->path = TAKE(path);
			return 0;
		}
	}
	return error_msg(err, -ENOENT,
			 "%s is not a cgroup; give a directory under /sys/fs/cgroup, "
			 "or a path from /proc/PID/cgroup",
			 name);
}

void cgroup_dir_fini(struct cgroup_dir *dir)
{
	free(TAKE(dir->path));
}

struct scope_cgroup cgroup_dir_current(const struct cgroup_dir *dir)
{
	struct scope_cgroup scope = dir->scope;
	struct stat st;

	if (stat(dir->path, &st) == 0)
		scope.id = st.st_ino;
	return scope;
}

uint32_t cgroup_label_hierarchy(void)
{
	/* systemd counts every unit's tasks by default, but not always its memory or CPU time. */
	static char *const controllers[] = { "pids", "memory" };
	uint64_t hierarchy = 0;

	for (size_t i = 0; i < ARRAY_SIZE(controllers) && !hierarchy; i++)
		hierarchy = hierarchy_of_mount(&(struct mntent){ .mnt_opts = controllers[i] });
	return (uint32_t)hierarchy;
}

char *cgroup_path_of_record(const struct cgroup_record *record, size_t size)
{
	size_t len = size - offsetof(struct cgroup_record, names);

	if (size < offsetof(struct cgroup_record, names) || len != record->len ||
	    (len && record->names[len - 1]))
		return NULL;

	char *path = xcalloc(len + 2, 1);

	path[0] = '/';
	for (size_t at = 0; at < len;) {
		size_t name_len = strlen(record->names + at);
		char *place = path + len - at - name_len - 1;

		*place = '/';
		memcpy(place + 1, record->names + at, name_len);
		at += name_len + 1;
	}
	return path;
}

void cgroup_for_each_pid(const char *path, void (*visit)(void *ctx, pid_t pid), void *ctx)
{
	AUTO(dir) DIR *dir = opendir(path);
	AUTO(bytes) struct bytes list = {};
	struct error err;

	if (!dir)
		return;
	if (file_read(dirfd(dir), "cgroup.procs", MAX_LIST_BYTES, &list, &err) == 0) {
		for (char *rest = (char *)list.items, *line; (line = strsep(&rest, "\n"));) {
			pid_t pid = (pid_t)strtol(line, NULL, 10);

			if (pid > 0)
				visit(ctx, pid);
		}
	}
	for (struct dirent *entry; (entry = readdir(dir));) {
		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, ".."))
			continue;

		AUTO(free) char *below = xasprintf("%s/%s", path, entry->d_name);

		cgroup_for_each_pid(below, visit, ctx);
	}
}
