#include "objfile/files/file_ref.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "objfile/files/fd_path.h"
#include "objfile/files/vma.h"

#define DELETED_SUFFIX " (deleted)"

enum route {
	BY_PROCESS, /* it still holds the inode, whose number so cannot have been reused */
	BY_PATH,
};

struct search {
	const struct file_ref *ref;
	int fd;	  /* -1 until the file is found */
	int code; /* the most telling failure so far */
};

static void note_failure(struct search *search, int code)
{
	bool absent = code == -ENOENT || code == -ESRCH || code == -ENOTDIR || code == -ELOOP;

	if (!absent && search->code != -ESTALE)
		search->code = code;
}

static bool is_over(const struct search *search)
{
	return search->fd >= 0 || search->code == -ESTALE;
}

static bool matches(const struct file_ref *ref, const struct vma *vma)
{
	return vma->ino == ref->ino && vma->dev_major == ref->dev_major &&
	       vma->dev_minor == ref->dev_minor;
}

static bool is_same_inode(const struct file_ref *ref, int fd, const struct stat *st)
{
	struct vma vma = { .ino = st->st_ino,
			   .dev_major = major(st->st_dev),
			   .dev_minor = minor(st->st_dev) };

	return matches(ref, &vma) || (vma_probe_proc(fd, &vma) && matches(ref, &vma)) ||
	       (vma_probe_perf(fd, &vma) && matches(ref, &vma));
}

static bool has_changed(const struct file_ref *ref, int fd, const struct stat *st, enum route route)
{
	long generation = 0;

	if (route == BY_PATH && ref->ino_generation &&
	    ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
	    (uint32_t)generation != (uint32_t)ref->ino_generation)
		return true;

	/*
	 * Only ctime shows `cp -p`, but unlinking a running program moves it too. A time in the
	 * future comes from another clock, and says nothing.
	 */
	uint64_t changed_ns = timespec_to_ns(route == BY_PATH ? st->st_ctim : st->st_mtim);

	return ref->mapped_unix_ns && changed_ns > ref->mapped_unix_ns &&
	       changed_ns <= clock_unix_ns();
}

/* Takes the result of an O_PATH open: really opening a device or a FIFO has side effects. */
static void consider(struct search *search, int opened, enum route route)
{
	AUTO(fd) int path_fd = opened;
	struct stat st;

	if (path_fd < 0 || fstat(path_fd, &st) < 0) {
		note_failure(search, -errno);
		return;
	}
	if (!S_ISREG(st.st_mode))
		return;

	/* O_NONBLOCK: do not wait for the holder of a lease. */
	AUTO(fd) int fd = open(fd_path(path_fd).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		note_failure(search, -errno);
	else if (!is_same_inode(search->ref, fd, &st))
		return;
	else if (has_changed(search->ref, fd, &st, route))
		note_failure(search, -ESTALE);
	else
		search->fd = take_fd(&fd);
}

static int open_proc(pid_t tid, const char *entry)
{
	char path[96];

	snprintf(path, sizeof(path), "/proc/%d/%s", tid, entry);
	return open(path, O_PATH | O_CLOEXEC);
}

static bool is_live(pid_t tid)
{
	AUTO(fd) int root = open_proc(tid, "root");

	return root >= 0 || errno != ENOENT;
}

/* A leader that has exited shows no mappings and no root. Returns 0 if no thread is left. */
static pid_t live_thread(pid_t pid)
{
	if (pid <= 0 || is_live(pid))
		return MAX(pid, 0);

	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);

	AUTO(dir) DIR *tasks = opendir(path);

	for (struct dirent *entry; tasks && (entry = readdir(tasks));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (tid > 0 && is_live(tid))
			return tid;
	}
	return 0;
}

static void try_range(struct search *search, pid_t tid, uint64_t start, uint64_t end)
{
	char entry[64];

	snprintf(entry, sizeof(entry), "map_files/%" PRIx64 "-%" PRIx64, start, end);

	int fd = open_proc(tid, entry);

	/* Without CAP_CHECKPOINT_RESTORE this always fails, which says nothing about the file. */
	if (fd >= 0 || errno != EPERM)
		consider(search, fd, BY_PROCESS);
}

static void try_process(struct search *search, pid_t tid)
{
	const struct file_ref *ref = search->ref;

	try_range(search, tid, ref->start, ref->end);
	if (is_over(search))
		return;

	/* mprotect() and later mappings split the range, and map_files wants it exact. */
	AUTO(maps_file) struct maps_file maps = maps_file_of(tid);

	for (struct vma vma; !is_over(search) && maps_file_next(&maps, &vma);) {
		if (matches(ref, &vma) || (vma.ino && vma.start < ref->end && ref->start < vma.end))
			try_range(search, tid, vma.start, vma.end);
	}
	if (!is_over(search))
		consider(search, open_proc(tid, "exe"), BY_PROCESS);
}

static void try_path(struct search *search, int root, const char *path)
{
	/* A mapping's path has no links in it, so any that is there now was planted. */
	consider(search, file_locate(root, path, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS), BY_PATH);
}

/* Takes the result of opening a root directory. */
static void try_root(struct search *search, int opened)
{
	AUTO(fd) int root = opened;
	const char *path = search->ref->path;

	if (root < 0 || !path || path[0] != '/')
		return;
	try_path(search, root, path);
	if (!is_over(search) && text_ends_with(path, DELETED_SUFFIX)) {
		AUTO(free) char *bare = xstrndup(path, strlen(path) - strlen(DELETED_SUFFIX));

		try_path(search, root, bare);
	}
}

int file_ref_open(const struct file_ref *ref, struct error *err)
{
	struct search search = { .ref = ref, .fd = -1, .code = -ENOENT };
	pid_t tid = live_thread(ref->pid);

	if (ref->in_archive)
		return error_msg(err, -ENOEXEC, "it is inside an archive");
	if (tid)
		try_process(&search, tid);
	if (tid && !is_over(&search))
		try_root(&search, open_proc(tid, "root"));
	for (int i = 0; i < FILE_REF_ANCESTORS && !is_over(&search); i++) {
		tid = live_thread(ref->ancestors[i]);
		if (tid)
			try_root(&search, open_proc(tid, "root"));
	}
	if (!is_over(&search))
		try_root(&search, open("/", O_PATH | O_CLOEXEC));

	if (search.fd >= 0)
		return search.fd;
	if (search.code == -ESTALE)
		return error_msg(err, -ESTALE, "the file has changed since pid %d mapped it",
				 ref->pid);
	return error_set(err, search.code, "open the file that pid %d mapped", ref->pid);
}
