#include "store/holder.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"

struct deleted_file {
	char link[PATH_MAX + sizeof(" (deleted)")]; /* as /proc shows it */
	struct stat successor;
};

/* Any user can make a file with that path in a mount namespace, but not one that we own. */
static bool has_open(pid_t pid, const struct deleted_file *file)
{
	AUTO(free) char *path = xasprintf("/proc/%d/fd", pid);
	AUTO(dir) DIR *dir = opendir(path);

	for (struct dirent *fd; dir && (fd = readdir(dir));) {
		char link[sizeof(file->link)] = "";
		struct stat st;

		if (readlinkat(dirfd(dir), fd->d_name, link, sizeof(link) - 1) > 0 &&
		    strcmp(link, file->link) == 0 && fstatat(dirfd(dir), fd->d_name, &st, 0) == 0 &&
		    !st.st_nlink && st.st_dev == file->successor.st_dev &&
		    st.st_uid == file->successor.st_uid)
			return true;
	}
	return false;
}

/* The pid in a line like "1: POSIX  ADVISORY  WRITE 412 fe:01:1234 0 EOF", or 0. */
static pid_t writer_in(const char *line)
{
	const char *mode = strstr(line, ": POSIX ") ? strstr(line, " WRITE ") : NULL;

	return mode ? (pid_t)strtol(mode + strlen(" WRITE "), NULL, 10) : 0;
}

pid_t holder_of_deleted_lock(int fd)
{
	AUTO(free) char *own = xasprintf("/proc/self/fd/%d", fd);
	AUTO(file) FILE *locks = fopen("/proc/locks", "re");
	struct deleted_file file = {};
	ssize_t len = readlink(own, file.link, PATH_MAX);
	pid_t checked = 0;
	char line[256];

	if (!locks || len < 0 || fstat(fd, &file.successor) < 0)
		return 0;
	snprintf(file.link + len, sizeof(file.link) - (size_t)len, " (deleted)");
	while (fgets(line, sizeof(line), locks)) {
		pid_t pid = writer_in(line);

		if (pid <= 0 || pid == checked || pid == getpid())
			continue;
		if (has_open(pid, &file))
			return pid;
		checked = pid;
	}
	return 0;
}
