#include "process/read/maps_file.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"

struct maps_file maps_file_open(int dir_fd, const char *path)
{
	AUTO(fd) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");

	if (stream)
		take_fd(&fd);
	return (struct maps_file){ .stream = stream };
}

struct maps_file maps_file_of(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	return maps_file_open(AT_FDCWD, path);
}

/* "start-end perms offset major:minor inode   path" */
bool maps_parse_line(const char *line, struct vma *out)
{
	char *at;

	out->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	out->end = strtoull(at + 1, &at, 16);
	if (strnlen(at, 6) < 6 || out->start >= out->end)
		return false;
	out->is_writable = at[2] == 'w';
	out->is_code = at[3] == 'x';
	out->file_off = strtoull(at + 5, &at, 16);
	out->dev_major = (uint32_t)strtoul(at, &at, 16);
	if (*at != ':')
		return false;
	out->dev_minor = (uint32_t)strtoul(at + 1, &at, 16);
	out->ino = strtoull(at, &at, 10);
	out->path = at + strspn(at, " ");
	return true;
}

bool maps_file_next(struct maps_file *maps, struct vma *out)
{
	while (maps->stream && getline(&maps->line, &maps->size, maps->stream) > 0) {
		maps->line[strcspn(maps->line, "\n")] = '\0';
		if (maps_parse_line(maps->line, out))
			return true;
	}
	return false;
}

void maps_file_fini(struct maps_file *maps)
{
	cleanup_file(&maps->stream);
	free(maps->line);
	*maps = (struct maps_file){};
}
