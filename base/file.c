#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/memory.h"

#define SMALL_FILE_BYTES ((size_t)256 << 10)

int file_read_fd(int fd, size_t limit, struct bytes *out)
{
	for (size_t total = 0; total <= limit;) {
		if (total > SMALL_FILE_BYTES && !memory_has_room(MEMORY_FOR_WORK, total))
			return -ENOMEM;
		vec_reserve(out, 4096);

		ssize_t got = read(fd, out->items + out->len, out->cap - out->len);

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0) {
			out->items[out->len] = '\0';
			return got < 0 ? -errno : 0;
		}
		out->len += (size_t)got;
		total += (size_t)got;
	}
	return -EFBIG;
}

int file_read(int dir_fd, const char *path, size_t limit, struct bytes *out, struct error *err)
{
	AUTO(fd) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return error_set(err, -errno, "open %s", path);

	int code = file_read_fd(fd, limit, out);

	if (code == -EFBIG)
		return error_msg(err, code, "%s is larger than the limit of %zu bytes", path,
				 limit);
	return code < 0 ? error_set(err, code, "read %s", path) : 0;
}

int file_write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t wrote = write(fd, (const char *)data + done, len - done);

		if (wrote < 0 && errno != EINTR)
			return -errno;
		done += wrote < 0 ? 0 : (size_t)wrote;
	}
	return 0;
}

int file_make_dirs(const char *path, mode_t mode, struct error *err)
{
	AUTO(free) char *part = xstrdup(path);

	for (char *at = strchr(part, '/'); at; at = strchr(at + 1, '/')) {
		if (at == part || !at[strspn(at, "/")])
			continue;
		*at = '\0';
		if (mkdir(part, 0755) < 0 && errno != EEXIST)
			return error_set(err, -errno, "create directory %s", part);
		*at = '/';
	}
	if (mkdir(path, mode) < 0 && errno != EEXIST)
		return error_set(err, -errno, "create directory %s", path);
	return 0;
}

int file_locate(int dir_fd, const char *path, uint64_t resolve)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = resolve };

	return (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
}
