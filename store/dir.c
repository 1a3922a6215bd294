#include "store/dir.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/log.h"
#include "store/holder.h"
#include "store/names.h"

#define LOCK_FILE "lock"
#define TEMP_FILE "incomplete"
#define DIR_MODE 0750
#define FILE_MODE 0640

void store_dir_init(struct store_dir *dir, const char *state_dir)
{
	*dir = (struct store_dir){ .state_dir = xstrdup(state_dir),
				   .path = xasprintf("%s/" STORE_WINDOWS_DIR, state_dir),
				   .lock_path = xasprintf("%s/" LOCK_FILE, state_dir),
				   .fd = -1,
				   .lock_fd = -1 };
}

void store_dir_fini(struct store_dir *dir)
{
	cleanup_fd(&dir->fd);
	cleanup_fd(&dir->lock_fd);
	free(dir->state_dir);
	free(dir->path);
	free(dir->lock_path);
}

static int refuse(pid_t holder, const char *state_dir, struct error *err)
{
	if (holder > 0)
		return error_msg(err, -EBUSY, "another smolder (pid %d) is using %s", holder,
				 state_dir);
	return error_msg(err, -EBUSY, "another smolder is using %s", state_dir);
}

static int refuse_if_locked(int fd, const char *state_dir, struct error *err)
{
	struct flock range = { .l_type = F_WRLCK, .l_whence = SEEK_SET };

	if (fcntl(fd, F_GETLK, &range) < 0 || range.l_type == F_UNLCK)
		return 0;
	return refuse(range.l_pid, state_dir, err);
}

/* A record lock, because children that we fork do not inherit one. */
static int lock(struct store_dir *dir, struct error *err)
{
	struct flock range = { .l_type = F_WRLCK, .l_whence = SEEK_SET };
	const char *path = dir->lock_path;
	AUTO(fd) int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0) {
		int code = -errno;

		/* What is read-only to us may be another daemon's, through another mount. */
		fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
		if (fd >= 0 && refuse_if_locked(fd, dir->state_dir, err) < 0)
			return error_code(err);
		return error_set(err, code, "create %s", path);
	}

	/* A daemon whose lock was deleted takes this one at its next window. */
	pid_t holder = holder_of_deleted_lock(fd);

	if (holder)
		return refuse(holder, dir->state_dir, err);
	if (fcntl(fd, F_SETLK, &range) == 0) {
		cleanup_fd(&dir->lock_fd);
		dir->lock_fd = take_fd(&fd);
		return 0;
	}
	if (errno != EAGAIN && errno != EACCES)
		return error_set(err, -errno, "lock %s", path);
	if (refuse_if_locked(fd, dir->state_dir, err) < 0)
		return error_code(err);
	return refuse(0, dir->state_dir, err);
}

void store_dir_close_to_others(int fd, const char *path)
{
	struct stat st;

	if (fstat(fd, &st) < 0 || (st.st_gid == getegid() && (st.st_mode & ALLPERMS) == DIR_MODE))
		return;
	if (fchmod(fd, DIR_MODE) < 0 || fchown(fd, (uid_t)-1, getegid()) < 0)
		log_warn("cannot keep %s to its owner and our group: %s", path, strerror(errno));
}

int store_dir_open(struct store_dir *dir)
{
	if (dir->fd >= 0)
		return dir->fd;
	dir->fd = open(dir->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (dir->fd >= 0)
		store_dir_close_to_others(dir->fd, dir->path);
	return dir->fd;
}

/* Whether @path was deleted or replaced since @fd was opened there. */
static bool is_stale(int fd, const char *path)
{
	struct stat held, named;

	if (fd < 0)
		return false;
	if (lstat(path, &named) < 0)
		return errno == ENOENT || errno == ENOTDIR;
	return fstat(fd, &held) < 0 ? errno == ESTALE :
				      held.st_dev != named.st_dev || held.st_ino != named.st_ino;
}

bool store_dir_is_stale(const struct store_dir *dir)
{
	return is_stale(dir->lock_fd, dir->lock_path) || is_stale(dir->fd, dir->path);
}

int store_dir_attach(struct store_dir *dir, struct error *err)
{
	if (is_stale(dir->fd, dir->path))
		cleanup_fd(&dir->fd);
	/* The old lock is held until there is a new one, so that a second daemon finds it. */
	if ((dir->lock_fd < 0 || is_stale(dir->lock_fd, dir->lock_path)) &&
	    (file_make_dirs(dir->state_dir, DIR_MODE, err) < 0 || lock(dir, err) < 0))
		return error_code(err);
	if (dir->fd < 0 && mkdir(dir->path, DIR_MODE) < 0 && errno != EEXIST)
		return error_set(err, -errno, "create directory %s", dir->path);
	if (store_dir_open(dir) < 0)
		return error_set(err, -errno, "open %s", dir->path);
	return 0;
}

int store_dir_write(const struct store_dir *dir, const char *name, const void *data, size_t len,
		    bool sync)
{
	unlinkat(dir->fd, TEMP_FILE, 0);

	int fd = openat(dir->fd, TEMP_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);

	if (fd < 0)
		return -errno;

	int code = file_write_all(fd, data, len);

	if (!code && sync && fdatasync(fd) < 0 && errno != EINVAL)
		code = -errno;
	if (close(fd) < 0 && !code)
		code = -errno;
	if (!code && renameat(dir->fd, TEMP_FILE, dir->fd, name) < 0)
		code = -errno;
	if (code)
		unlinkat(dir->fd, TEMP_FILE, 0);
	return code;
}
