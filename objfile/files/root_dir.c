#include "objfile/files/root_dir.h"

#include <fcntl.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"

#define CACHE_NS NS_PER_MS

uint64_t root_dir_id(pid_t pid)
{
	static const char *const links[] = { "ns/mnt", "root" };
	uint64_t id = 0;

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		char path[48], target[PATH_MAX];

		snprintf(path, sizeof(path), "/proc/%d/%s", pid, links[i]);

		ssize_t len = readlink(path, target, sizeof(target));

		if (len < 0)
			return 0;
		id = hash_bytes(target, (size_t)len, id);
	}
	return id;
}

uint64_t root_dir_id_cached(struct root_dir_cache *cache, pid_t pid)
{
	uint64_t now_ns = clock_mono_ns();

	if (cache->pid != pid || now_ns >= cache->until_ns)
		*cache = (struct root_dir_cache){ pid, root_dir_id(pid), now_ns + CACHE_NS };
	return cache->id;
}

uint64_t root_dir_id_of_ancestors(const struct file_ref *ref)
{
	uint64_t id = 0;

	for (int i = 0; i < FILE_REF_ANCESTORS && !id && ref->ancestors[i]; i++)
		id = root_dir_id(ref->ancestors[i]);
	return id;
}

static int open_if_same(pid_t pid, uint64_t id)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/root", pid);
	if (root_dir_id(pid) != id)
		return -1;

	AUTO(fd) int fd = open(path, O_PATH | O_CLOEXEC);

	return root_dir_id(pid) == id ? take_fd(&fd) : -1;
}

int root_dir_open(const struct file_ref *ref, uint64_t id)
{
	int fd = id ? open_if_same(ref->pid, id) : -1;

	for (int i = 0; id && i < FILE_REF_ANCESTORS && fd < 0; i++)
		fd = open_if_same(ref->ancestors[i], id);
	return fd;
}
