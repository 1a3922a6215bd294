#include "process/procfs.h"

#include <fcntl.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/file.h"

#define MAX_STATUS_BYTES ((size_t)1 << 20)

/* "start-end perms offset major:minor inode   path" */
static struct mapping *parse_line(char *at, bool code_only)
{
	struct mapping_info info = {};

	info.start = strtoull(at, &at, 16);
	if (*at != '-')
		return NULL;
	info.end = strtoull(at + 1, &at, 16);
	if (strnlen(at, 6) < 6 || (code_only && at[3] != 'x') || info.start >= info.end)
		return NULL;
	info.file_off = strtoull(at + 5, &at, 16);
	info.dev_major = (uint32_t)strtoul(at, &at, 16);
	if (*at != ':')
		return NULL;
	info.dev_minor = (uint32_t)strtoul(at + 1, &at, 16);
	info.ino = strtoull(at, &at, 10);
	/* [vsyscall] is in the kernel's half, and no kernel address may reach a profile. */
	return (int64_t)info.end < 0 ? NULL : mapping_new(&info, at + strspn(at, " "));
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

void procfs_parse_maps(struct procfs_snapshot *snapshot, char *text)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		struct mapping *mapping = parse_line(line, true);

		if (mapping && takes_room(snapshot, mapping)) {
			vec_push(&snapshot->mappings, mapping);
		} else if (mapping) {
			snapshot->nr_dropped++;
			mapping_unref(mapping);
		}
	}
}

/* A list of mappings can have tens of megabytes, so it is read by the line. */
static FILE *open_stream(int dir, const char *path)
{
	AUTO(fd) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");

	if (stream)
		take_fd(&fd);
	return stream;
}

static bool read_thread(struct procfs_snapshot *snapshot, int task_dir, const char *tid)
{
	AUTO(fd) int dir = openat(task_dir, tid, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO(file) FILE *maps = open_stream(dir, "maps");
	AUTO(free) char *line = NULL;
	size_t most_lines = snapshot->most_lines ?: SIZE_MAX;
	char exe[PATH_MAX];

	for (size_t size = 0;
	     maps && snapshot->nr_lines <= most_lines && getline(&line, &size, maps) > 0;
	     snapshot->nr_lines++)
		procfs_parse_maps(snapshot, line);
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
	AUTO(free) char *path = xasprintf("/proc/%d/maps", pid);
	AUTO(file) FILE *maps = open_stream(AT_FDCWD, path);
	AUTO(free) char *line = NULL;

	neighbours[0] = neighbours[1] = NULL;
	for (size_t size = 0; maps && !neighbours[1] && getline(&line, &size, maps) > 0;) {
		line[strcspn(line, "\n")] = '\0';

		struct mapping *mapping = parse_line(line, false);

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
	AUTO(free) char *path = xasprintf("/proc/%d/maps", pid);
	AUTO(file) FILE *maps = open_stream(AT_FDCWD, path);
	AUTO(free) char *line = NULL;

	for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
		if (strstr(line, text))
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
	/* A main thread that has exited has no table of descriptors, while the others may work on.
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
