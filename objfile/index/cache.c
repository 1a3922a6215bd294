#include "objfile/index/cache.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "objfile/files/fd_path.h"
#include "objfile/index/format.h"
#include "objfile/index/index.h"

#define SUFFIX ".index"
#define DISK_BLOCK 4096
/* A listing is good for this part of the limit at most, since other agents add files unseen. */
#define ROOM_PARTS 16

struct entry_name {
	char text[64];
};

struct entry {
	struct entry_name name;
	uint64_t used_ns, bytes;
};

static struct entry_name name_of(struct file_identity identity)
{
	struct entry_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64 "%016" PRIx64 ".v%d" SUFFIX,
		 identity.high, identity.low, INDEX_VERSION);
	return name;
}

static bool is_ours_alone(const struct stat *st)
{
	return st->st_uid == geteuid() && !(st->st_mode & (S_IWGRP | S_IWOTH));
}

int index_cache_open_dir(const char *path, struct error *err)
{
	if (file_make_dirs(path, 0700, err) < 0)
		return error_code(err);

	AUTO(fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return error_set(err, -errno, "open %s", path);
	if (!is_ours_alone(&st))
		return error_msg(err, -EPERM, "another user can write to %s", path);
	return take_fd(&fd);
}

/* The modification time stands for the last use, since many mounts keep no access time. */
static void mark_used(int fd)
{
	struct timespec now = timespec_from_ns(clock_unix_ns());

	futimens(fd, (struct timespec[]){ now, now });
}

int index_cache_find(const struct index_cache *cache, struct file_identity identity)
{
	if (cache->dir_fd < 0)
		return -1;

	struct entry_name name = name_of(identity);
	AUTO(fd)
	int fd = openat(cache->dir_fd, name.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct error err;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	if (!is_ours_alone(&st) || index_verify(fd, &err) < 0) {
		unlinkat(cache->dir_fd, name.text, 0);
		return -1;
	}
	mark_used(fd);
	return take_fd(&fd);
}

int index_cache_create(const struct index_cache *cache)
{
	if (cache->dir_fd < 0)
		return -1;
	return openat(cache->dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
}

static int compare_use(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->used_ns, b->used_ns);
}

/* Returns how much may be added before the next call. */
static uint64_t evict(const struct index_cache *cache)
{
	/* Opened anew, because the position of dir_fd is shared with other processes. */
	AUTO(dir) DIR *dir = opendir(fd_path(cache->dir_fd).text);
	VEC(struct entry) entries = { 0 };
	uint64_t total = 0;

	for (struct dirent *found; dir && (found = readdir(dir));) {
		size_t size = strlen(found->d_name) + 1;
		struct entry entry;
		struct stat st;

		if (!text_ends_with(found->d_name, SUFFIX) || size > sizeof(entry.name.text) ||
		    fstatat(cache->dir_fd, found->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		memcpy(entry.name.text, found->d_name, size);
		entry.used_ns = timespec_to_ns(st.st_mtim);
		entry.bytes = align_up((uint64_t)st.st_size, DISK_BLOCK);
		total += entry.bytes;
		vec_push(&entries, entry);
	}

	uint64_t room = cache->room_bytes ? cache->limit_bytes / ROOM_PARTS : 0;

	vec_sort(&entries, compare_use);
	/* The newest fits the limit, if not the room. */
	for (size_t i = 0; i + 1 < entries.len && total + room > cache->limit_bytes; i++) {
		unlinkat(cache->dir_fd, entries.items[i].name.text, 0);
		total -= entries.items[i].bytes;
	}
	vec_fini(&entries);
	return MIN(room, cache->limit_bytes - MIN(total, cache->limit_bytes));
}

void index_cache_commit(const struct index_cache *cache, struct file_identity identity, int fd)
{
	struct stat st;

	if (fstat(fd, &st) < 0 || (uint64_t)st.st_size > cache->limit_bytes)
		return;
	mark_used(fd);
	/* No fsync: the checksum finds what a crash leaves half written. */
	if (linkat(AT_FDCWD, fd_path(fd).text, cache->dir_fd, name_of(identity).text,
		   AT_SYMLINK_FOLLOW) < 0)
		return;

	int64_t bytes = (int64_t)align_up((uint64_t)st.st_size, DISK_BLOCK);

	if (!cache->room_bytes)
		evict(cache);
	else if (atomic_fetch_sub(cache->room_bytes, bytes) < bytes)
		*cache->room_bytes = (int64_t)evict(cache);
}
