#include "agent/output.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

#define TEMP_NAME_SIZE 32

static int create_temp(int dir, char name[TEMP_NAME_SIZE])
{
	snprintf(name, TEMP_NAME_SIZE, ".smolder-%08x", (unsigned int)random_u64());
	return openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static int check_directory(struct output *output, const char *path)
{
	AUTO(free) char *copy = xstrdup(path);
	char temp[TEMP_NAME_SIZE];

	if (text_ends_with(path, "/"))
		return -EISDIR;
	output->name = xstrdup(text_basename(path));
	output->fd = open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);

	AUTO(fd) int fd = output->fd < 0 ? -1 : create_temp(output->fd, temp);

	if (fd < 0)
		return -errno;

	/* A full disk shows only when something is written. */
	int code = file_write_all(fd, "", 1);

	unlinkat(output->fd, temp, 0);
	return code;
}

static int check(struct output *output)
{
	/* The kernel follows any link here, so its rules on links in shared directories apply. */
	AUTO(fd) int existing = open(output->path, O_PATH | O_CLOEXEC);
	char link[32], real[PATH_MAX] = "";
	struct stat st;

	if (existing < 0)
		return errno == ENOENT ? check_directory(output, output->path) : -errno;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", existing);
	if (fstat(existing, &st) < 0 || readlink(link, real, sizeof(real) - 1) < 0)
		return -errno;

	bool is_stream = !S_ISREG(st.st_mode) || text_starts_with(output->path, "/dev/std") ||
			 text_starts_with(output->path, "/dev/fd/");
	AUTO(fd) int fd = open(link, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return -errno;
	if (!is_stream)
		return check_directory(output, real);
	output->fd = take_fd(&fd);
	return 0;
}

static int check_stdout(struct output *output)
{
	output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	if (output->fd < 0)
		return -errno;
	return (fcntl(output->fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? -EBADF : 0;
}

static int failed(const struct output *output, int code, struct error *err)
{
	(void)error_set(err, code, "cannot write %s", output->path);
	if (code == -ENOENT)
		return error_remedy(err, "create its directory, or give another path");
	return error_remedy(err, code == -EISDIR ? "give a file's name" : "give another path");
}

int output_init(struct output *output, const char *path, struct error *err)
{
	bool is_stdout = strcmp(path, "-") == 0;

	*output = (struct output){ .path = xstrdup(is_stdout ? "stdout" : path), .fd = -1 };

	int code = is_stdout ? check_stdout(output) : check(output);

	return code < 0 ? failed(output, code, err) : 0;
}

void output_fini(struct output *output)
{
	if (output->path)
		cleanup_fd(&output->fd);
	free(TAKE(output->path));
	free(TAKE(output->name));
}

bool output_shares_stdout(const struct output *output)
{
	struct stat ours, theirs;

	return output->path && fstat(output->fd, &ours) == 0 && !S_ISCHR(ours.st_mode) &&
	       fstat(STDOUT_FILENO, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

static int fill(const struct output *output, int fd, const struct bytes *content)
{
	struct invoker invoker = invoker_find();
	struct stat old;

	/* Some file systems have no owners or modes, and the profile matters more. */
	if (fstatat(output->fd, output->name, &old, 0) == 0)
		fchmod(fd, old.st_mode & 0666);
	if (invoker.via_sudo && fchown(fd, invoker.uid, invoker.gid) < 0 && errno == EDQUOT)
		return -errno;

	int code = file_write_all(fd, content->items, content->len);

	return code < 0 || fdatasync(fd) == 0 || errno == EINVAL ? code : -errno;
}

static int replace(const struct output *output, const struct bytes *content)
{
	char temp[TEMP_NAME_SIZE];
	AUTO(fd) int fd = create_temp(output->fd, temp);

	if (fd < 0)
		return -errno;

	int code = fill(output, fd, content);

	if (code == 0 && renameat(output->fd, temp, output->fd, output->name) < 0)
		code = -errno;
	if (code < 0)
		unlinkat(output->fd, temp, 0);
	return code;
}

int output_write(const struct output *output, const struct bytes *content, struct error *err)
{
	int code = output->name ? replace(output, content) :
				  file_write_all(output->fd, content->items, content->len);

	return code < 0 ? failed(output, code, err) : 0;
}
