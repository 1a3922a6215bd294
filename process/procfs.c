#include "process/procfs.h"

#include <fcntl.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"
#include "process/read/maps_file.h"

#define MAX_STATUS_BYTES ((size_t)1 << 20)

/* NULL for [vsyscall], which is in the kernel's half: no kernel address may reach a profile. */
static struct mapping *mapping_of(const struct vma *vma)
{
	struct mapping_info info = { .start = vma->start,
				     .end = vma->end,
				     .file_off = vma->file_off,
				     .dev_major = vma->dev_major,
				     .dev_minor = vma->dev_minor,
				     .ino = vma->ino };

	return (int64_t)info.end < 0 ? NULL : mapping_new(&info, vma->path);
}

/* One file that is mapped over and over must not crowd out the libraries above it. */
static bool takes_room(struct procfs_snapshot *snapshot, const struct mapping *mapping)
{
	size_t count = snapshot->mappings.len;
	bool is_repeat = count && mapping_file_key(mapping) ==
					  mapping_file_key(snapshot->mappings.items[count - 1]);
	size_t rank = is_repeat ? count : snapshot->nr_runs++;

	/* Each will also take a span, and about as much again in malloc's overhead. */
	return rank < (snapshot->most_mappings ?: SIZE_MAX) &&
	       mapping_has_room(rank, rank * sizeof(*mapping));
}

static void add_if_code(struct procfs_snapshot *snapshot, const struct vma *vma)
{
	struct mapping *mapping = vma->is_code ? mapping_of(vma) : NULL;

	if (mapping && takes_room(snapshot, mapping)) {
		vec_push(&snapshot->mappings, mapping);
	} else if (mapping) {
		snapshot->nr_dropped++;
		mapping_unref(mapping);
	}
}

void procfs_parse_maps(struct procfs_snapshot *snapshot, char *text)
{
	struct vma vma;

	for (char *line; (line = strsep(&text, "\n"));)
		if (maps_parse_line(line, &vma))
			add_if_code(snapshot, &vma);
}

static bool read_thread(struct procfs_snapshot *snapshot, int task_dir, const char *tid)
{
	AUTO(fd) int dir = openat(task_dir, tid, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO(maps_file) struct maps_file maps = maps_file_open(dir, "maps");
	size_t most_lines = snapshot->most_lines ?: SIZE_MAX;
	char exe[PATH_MAX];

	for (struct vma vma; snapshot->nr_lines <= most_lines && maps_file_next(&maps, &vma);
	     snapshot->nr_lines++)
		add_if_code(snapshot, &vma);
	if (!snapshot->nr_lines)
		return false;

	ssize_t len = readlinkat(dir, "exe", exe, sizeof(exe));

	if (len > 0)
		snapshot->exe_path = xstrndup(exe, (size_t)len);
	return true;
}

bool procfs_snapshot_take(struct procfs_snapshot *snapshot, pid_t pid)
{
	AUTO(free) char *path = xasprintf("/proc/%d/task", pid);
	AUTO(dir) DIR *tasks = opendir(path);
	bool found = false;

	/* A main thread that has exited shows no mappings, while the others work on. */
	for (struct dirent *entry; tasks && !found && (entry = readdir(tasks));)
		found = entry->d_name[0] != '.' &&
			read_thread(snapshot, dirfd(tasks), entry->d_name);
	for (size_t i = 0; found && pid > 1 && i < FILE_REF_ANCESTORS; i++) {
		pid = (pid_t)procfs_status_field(pid, "PPid");
		snapshot->ancestors[i] = MAX(pid, 0);
	}
	return found;
}

void procfs_snapshot_fini(struct procfs_snapshot *snapshot)
{
	vec_for_each(it, &snapshot->mappings)
		mapping_unref(*it);
	vec_fini(&snapshot->mappings);
	free(TAKE(snapshot->exe_path));
}

void procfs_find_neighbours(pid_t pid, uint64_t addr, struct mapping *neighbours[2])
{
	AUTO(maps_file) struct maps_file maps = maps_file_of(pid);

	neighbours[0] = neighbours[1] = NULL;
	for (struct vma vma; !neighbours[1] && maps_file_next(&maps, &vma);) {
		struct mapping *mapping = mapping_of(&vma);

		if (mapping && mapping->kind == MAPPING_FILE) {
			struct mapping **slot = &neighbours[mapping->info.start > addr];

			mapping_unref(*slot);
			*slot = TAKE(mapping);
		}
		mapping_unref(mapping);
	}
}

bool procfs_maps_mention(pid_t pid, const char *text)
{
	AUTO(maps_file) struct maps_file maps = maps_file_of(pid);

	for (struct vma vma; maps_file_next(&maps, &vma);)
		if (strstr(vma.path, text))
			return true;
	return false;
}

void procfs_for_each_pid(void (*visit)(void *ctx, pid_t pid), void *ctx)
{
	AUTO(dir) DIR *proc = opendir("/proc");

	for (struct dirent *entry; proc && (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0)
			visit(ctx, pid);
	}
}

long procfs_status_field(pid_t pid, const char *key)
{
	AUTO(free) char *path = xasprintf("/proc/%d/status", pid);
	AUTO(free) char *prefix = xasprintf("\n%s:", key);
	AUTO(bytes) struct bytes status = {};
	struct error err;

	if (file_read(AT_FDCWD, path, MAX_STATUS_BYTES, &status, &err) < 0)
		return -1;

	const char *line = strstr((char *)status.items, prefix);

	return line ? strtol(line + strlen(prefix), NULL, 10) : -1;
}

bool procfs_is_alive(pid_t pid)
{
	/*
	 * A main thread that has exited has no table of descriptors, while the others may work on.
	 */
	return procfs_status_field(pid, "FDSize") > 0 || procfs_status_field(pid, "Threads") > 1;
}

int procfs_check(struct error *err)
{
	char self[32] = "";

	if (readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	    strtol(self, NULL, 10) == getpid())
		return 0;
	return error_msg(err, -ENOENT,
			 "/proc is missing or belongs to another PID namespace; "
			 "mount this one's with: mount -t proc proc /proc");
}
