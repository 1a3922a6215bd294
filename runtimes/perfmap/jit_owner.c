#include "runtimes/perfmap/jit_owner.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define MAX_PROC_FILE (16 << 20)
#define STAT_START_FIELD 22
/* File times follow the scheduler's tick. */
#define TIME_SLACK_NS (20 * NS_PER_MS)

/* NULL on failure. The caller frees it. */
static char *read_proc(pid_t pid, const char *name)
{
	AUTO(free) char *path = xasprintf("/proc/%d/%s", pid, name);
	AUTO(bytes) struct bytes text = {};
	struct error err;

	return file_read(AT_FDCWD, path, MAX_PROC_FILE, &text, &err) < 0 ? NULL :
									   (char *)TAKE(text.items);
}

/* 1 if the mount has a server that could stop answering, 0 if not, -1 if @pid does not see it. */
static int mount_has_server(pid_t pid, long mount_id)
{
	static const char *const types[] = { "fuse", "nfs",	 "cifs",   "smb",    "9p",  "ceph",
					     "afs",  "virtiofs", "lustre", "autofs", "coda" };
	AUTO(free) char *mounts = read_proc(pid, "mountinfo");
	char *rest = mounts;

	for (const char *line; (line = strsep(&rest, "\n"));) {
		const char *type = strtol(line, NULL, 10) == mount_id ? strstr(line, " - ") : NULL;

		if (!type)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(types); i++)
			if (text_starts_with(type + strlen(" - "), types[i]))
				return 1;
		return 0;
	}
	return -1;
}

/* Not by statfs(), which is itself a question to the server. */
static bool is_local(const struct jit_owner *owner, int fd)
{
	AUTO(free) char *name = xasprintf("fdinfo/%d", fd);
	AUTO(free) char *info = fd < 0 ? NULL : read_proc(getpid(), name);
	const char *field = info ? strstr(info, "mnt_id:") : NULL;

	if (!field)
		return false;

	long mount_id = strtol(field + strlen("mnt_id:"), NULL, 10);
	int has_server = mount_has_server(owner->pid, mount_id);

	/* After a chroot, a process does not see the mount that its root is in. */
	return (has_server < 0 ? mount_has_server(getpid(), mount_id) : has_server) == 0;
}

static int locate_tmp(const struct jit_owner *owner)
{
	AUTO(free) char *path = xasprintf("/proc/%d/root", owner->pid);
	AUTO(fd) int root_fd = file_locate(AT_FDCWD, path, 0);

	if (root_fd < 0)
		return -1;

	/*
	 * A link can lead through any mount, so it is followed in the kernel's cache or not at all.
	 */
	AUTO(fd) int fd = file_locate(root_fd, "tmp", RESOLVE_IN_ROOT | RESOLVE_CACHED);

	if (fd < 0 && is_local(owner, root_fd))
		fd = file_locate(root_fd, "tmp", RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
	return is_local(owner, fd) ? take_fd(&fd) : -1;
}

static uint64_t read_start_ticks(pid_t pid)
{
	AUTO(free) char *stat = read_proc(pid, "stat");
	const char *at = stat ? strrchr(stat, ')') : NULL; /* the end of the second field */

	for (int field = 2; at && field < STAT_START_FIELD; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

static bool read_ids(struct jit_owner *owner)
{
	AUTO(free) char *status = read_proc(owner->pid, "status");
	char *uids = status ? strstr(status, "\nUid:") : NULL;
	char *pids = status ? strstr(status, "\nNSpid:") : NULL;

	if (!uids)
		return false;
	owner->uid = (uid_t)strtoul(uids + strlen("\nUid:"), &uids, 10);
	owner->euid = (uid_t)strtoul(uids, NULL, 10);
	owner->own_pid = owner->pid;
	/* The innermost namespace's comes last. */
	for (pids = pids ? pids + strlen("\nNSpid:") : NULL; pids && *pids == '\t';)
		owner->own_pid = (pid_t)strtol(pids + 1, &pids, 10);
	return true;
}

bool jit_owner_refresh(struct jit_owner *owner)
{
	struct jit_owner now = *owner;
	AUTO(fd) int tmp_fd = locate_tmp(owner);

	/* The start time is read last, so that it vouches for the rest. */
	if (!read_ids(&now) || !(now.start_ticks = read_start_ticks(owner->pid)) ||
	    (owner->start_ticks && now.start_ticks != owner->start_ticks))
		return false;
	if (!owner->start_ticks) {
		uint64_t boot_unix_ns = clock_unix_ns() - clock_read_ns(CLOCK_BOOTTIME);
		uint64_t tick_ns = NS_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK);

		now.born_unix_ns = MAX(now.born_unix_ns, boot_unix_ns + now.start_ticks * tick_ns);
	}
	if (tmp_fd >= 0) {
		cleanup_fd(&now.tmp_fd);
		now.tmp_fd = take_fd(&tmp_fd);
	}
	*owner = now;
	return true;
}

static int open_if_owned(const struct jit_owner *owner, int path_fd)
{
	AUTO(free) char *path = xasprintf("/proc/self/fd/%d", path_fd);
	struct stat st;

	if (fstat(path_fd, &st) < 0 || !S_ISREG(st.st_mode) ||
	    (st.st_uid != owner->uid && st.st_uid != owner->euid) ||
	    timespec_to_ns(st.st_mtim) + TIME_SLACK_NS < owner->born_unix_ns)
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* nor wait for a lease to break */
}

int jit_owner_open_map(const struct jit_owner *owner)
{
	AUTO(free) char *name = xasprintf("perf-%d.map", owner->own_pid);
	AUTO(fd) int fd = file_locate(owner->tmp_fd, name, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);

	return fd < 0 ? -1 : open_if_owned(owner, fd);
}

int jit_owner_open_dump(const struct jit_owner *owner, pid_t named_pid, uint64_t start,
			uint64_t end)
{
	/* A forked child still maps its parent's. */
	if (named_pid != owner->own_pid)
		return -1;

	AUTO(free)
	char *path = xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, owner->pid, start, end);
	AUTO(fd) int fd = file_locate(AT_FDCWD, path, 0);

	return is_local(owner, fd) ? open_if_owned(owner, fd) : -1;
}
