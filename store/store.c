#include "store/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"

#define WINDOWS_DIR "windows"
#define LOCK_FILE "lock"
#define TEMP_FILE "incomplete"
#define DIR_MODE 0750
#define FILE_MODE 0640
#define BLOCK_BYTES 4096
#define MAX_FILE_BYTES ((size_t)256 << 20)

struct slot {
	struct store_entry entry;
	uint64_t size;
	uint8_t *memory; /* the file's bytes, if the disk refused them */
};

struct store {
	char *path; /* of the windows directory */
	int dir_fd, lock_fd;
	struct store_limits limits;
	VEC(struct slot) slots;
	uint64_t last_id;
	uint64_t memory_bytes;
	struct store_stats stats;
};

struct file_name {
	char text[80];
};

static struct file_name name_of(struct store_entry entry)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "%010" PRIu64 "-%" PRIu64 "-%" PRIu64 ".%s",
		 entry.id, entry.time_ns, entry.duration_ns, entry.unsent ? "unsent" : "window");
	return name;
}

static bool parse_name(const char *name, struct store_entry *entry)
{
	uint64_t *fields[] = { &entry->id, &entry->time_ns, &entry->duration_ns };
	char *at = (char *)name;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		*fields[i] = strtoull(at, &at, 10);
		if (!*at++ || *fields[i] > INT64_MAX)
			return false;
	}
	entry->unsent = strcmp(at, "unsent") == 0;
	return strcmp(name, name_of(*entry).text) == 0;
}

static void add_slot(struct store *store, struct slot slot)
{
	if (slot.memory)
		store->memory_bytes += slot.size;
	else
		store->stats.bytes += align_up(slot.size, BLOCK_BYTES);
	store->stats.unsent += slot.entry.unsent;
	store->last_id = MAX(store->last_id, slot.entry.id);
	vec_push(&store->slots, slot);
}

/* The caller takes @slot out of the list. */
static void discard(struct store *store, struct slot *slot)
{
	if (slot->memory) {
		store->memory_bytes -= slot->size;
		free(slot->memory);
	} else {
		store->stats.bytes -= align_up(slot->size, BLOCK_BYTES);
		unlinkat(store->dir_fd, name_of(slot->entry).text, 0);
	}
	store->stats.unsent -= slot->entry.unsent;
	store->stats.evicted_unsent += slot->entry.unsent;
}

static int compare_slots(const void *a, const void *b)
{
	return COMPARE(((const struct slot *)a)->entry.id, ((const struct slot *)b)->entry.id);
}

static struct slot *find_slot(const struct store *store, uint64_t id)
{
	const struct slot key = { .entry.id = id };

	if (!store->slots.len)
		return NULL;
	return bsearch(&key, store->slots.items, store->slots.len, sizeof(key), compare_slots);
}

/* A record lock, because children that we fork do not inherit one. */
static int lock(struct store *store, int state_fd, const char *state_dir, struct error *err)
{
	struct flock range = { .l_type = F_WRLCK, .l_whence = SEEK_SET };

	store->lock_fd =
		openat(state_fd, LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (store->lock_fd < 0)
		return error_set(err, -errno, "create %s/" LOCK_FILE, state_dir);
	if (fcntl(store->lock_fd, F_SETLK, &range) == 0)
		return 0;
	if (errno != EAGAIN && errno != EACCES)
		return error_set(err, -errno, "lock %s/" LOCK_FILE, state_dir);
	if (fcntl(store->lock_fd, F_GETLK, &range) == 0 && range.l_pid > 0)
		return error_msg(err, -EBUSY, "another smolder (pid %d) is using %s", range.l_pid,
				 state_dir);
	return error_msg(err, -EBUSY, "another smolder is using %s", state_dir);
}

static int scan(struct store *store, struct error *err)
{
	AUTO(dir) DIR *dir = opendir(store->path);

	if (!dir)
		return error_set(err, -errno, "list %s", store->path);
	for (struct dirent *file; (file = readdir(dir));) {
		struct store_entry entry;
		struct stat st;

		if (parse_name(file->d_name, &entry) &&
		    fstatat(store->dir_fd, file->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(st.st_mode))
			add_slot(store, (struct slot){ entry, (uint64_t)st.st_size });
	}
	vec_sort(&store->slots, compare_slots);
	return 0;
}

int store_open(const char *state_dir, struct store_limits limits, struct store **out,
	       struct error *err)
{
	AUTO(store) struct store *store = xmalloc(sizeof(*store));

	*store = (struct store){ .path = xasprintf("%s/" WINDOWS_DIR, state_dir),
				 .dir_fd = -1,
				 .lock_fd = -1,
				 .limits = limits };
	if (file_make_dirs(state_dir, DIR_MODE, err) < 0)
		return error_code(err);

	AUTO(fd) int state_fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (state_fd < 0)
		return error_set(err, -errno, "open %s", state_dir);
	if (lock(store, state_fd, state_dir, err) < 0)
		return error_code(err);
	if (mkdirat(state_fd, WINDOWS_DIR, DIR_MODE) < 0 && errno != EEXIST)
		return error_set(err, -errno, "create directory %s", store->path);
	store->dir_fd =
		openat(state_fd, WINDOWS_DIR, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (store->dir_fd < 0)
		return error_set(err, -errno, "open %s", store->path);
	if (scan(store, err) < 0)
		return error_code(err);
	*out = TAKE(store);
	return 0;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	vec_for_each(slot, &store->slots)
		free(slot->memory);
	vec_fini(&store->slots);
	cleanup_fd(&store->dir_fd);
	cleanup_fd(&store->lock_fd);
	free(store->path);
	free(store);
}

/*
 * There is no fsync: on a busy disk it could hold up sending and shutdown for seconds. The checksum
 * catches what a power cut leaves of the last few windows.
 */
static int write_file(struct store *store, const char *name, const struct bytes *data)
{
	unlinkat(store->dir_fd, TEMP_FILE, 0);

	int fd = openat(store->dir_fd, TEMP_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			FILE_MODE);

	if (fd < 0)
		return -errno;

	int code = file_write_all(fd, data->items, data->len);

	if (close(fd) < 0 && !code)
		code = -errno;
	if (!code && renameat(store->dir_fd, TEMP_FILE, store->dir_fd, name) < 0)
		code = -errno;
	if (code)
		unlinkat(store->dir_fd, TEMP_FILE, 0);
	return code;
}

static void apply_limits(struct store *store, uint64_t now_unix_ns)
{
	size_t kept = 0;

	vec_for_each(slot, &store->slots) {
		uint64_t end_ns = slot->entry.time_ns + slot->entry.duration_ns;
		bool too_old = end_ns < now_unix_ns && now_unix_ns - end_ns > store->limits.age_ns;
		bool no_room = slot->memory ? store->memory_bytes > STORE_MAX_MEMORY_BYTES :
					      store->stats.bytes > store->limits.bytes;

		if (too_old || (no_room && slot->entry.id != store->last_id))
			discard(store, slot);
		else
			store->slots.items[kept++] = *slot;
	}
	store->slots.len = kept;
}

int store_append(struct store *store, const struct window *window, bool unsent, struct error *err)
{
	struct slot slot = { { store->last_id + 1, window->time_ns, window->duration_ns, unsent } };
	AUTO(bytes) struct bytes data = { 0 };

	window_encode(window, &data);
	slot.size = data.len;

	int code = write_file(store, name_of(slot.entry).text, &data);

	if (code < 0 && unsent)
		slot.memory = xmemdup(data.items, data.len);
	if (code == 0 || unsent)
		add_slot(store, slot);
	apply_limits(store, window->time_ns + window->duration_ns);
	return code < 0 ? error_set(err, code, "write a window to %s", store->path) : 0;
}

size_t store_count(const struct store *store)
{
	return store->slots.len;
}

struct store_entry store_entry(const struct store *store, size_t index)
{
	return store->slots.items[index].entry;
}

int store_load(struct store *store, uint64_t id, struct window *window, struct error *err)
{
	const struct slot *slot = find_slot(store, id);

	if (!slot)
		return error_set(err, -ENOENT, "window %" PRIu64, id);
	if (slot->memory)
		return window_decode(slot->memory, slot->size, window, err);

	struct file_name name = name_of(slot->entry);
	AUTO(bytes) struct bytes data = { 0 };

	if (file_read(store->dir_fd, name.text, MAX_FILE_BYTES, &data, err) < 0)
		return error_wrap(err, "%s", store->path);
	if (window_decode(data.items, data.len, window, err) < 0)
		return error_wrap(err, "%s/%s", store->path, name.text);
	return 0;
}

int store_settle(struct store *store, uint64_t id, struct error *err)
{
	struct slot *slot = find_slot(store, id);

	if (!slot || !slot->entry.unsent)
		return 0;

	struct file_name old_name = name_of(slot->entry);

	slot->entry.unsent = false;
	store->stats.unsent--;
	if (slot->memory) {
		discard(store, slot);
		store->slots.len--;
		memmove(slot, slot + 1,
			(size_t)(store->slots.items + store->slots.len - slot) * sizeof(*slot));
		return 0;
	}
	if (renameat(store->dir_fd, old_name.text, store->dir_fd, name_of(slot->entry).text) < 0 &&
	    errno != ENOENT)
		return error_set(err, -errno, "rename %s/%s", store->path, old_name.text);
	return 0;
}

struct store_stats store_get_stats(const struct store *store)
{
	return store->stats;
}
