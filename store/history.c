#include "store/history.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/alloc.h"

#define LOCK_TRIES 100
#define LOCK_PAUSE_US 20000

static bool is_same_window(struct store_entry a, struct store_entry b)
{
	return a.id == b.id && a.time_ns == b.time_ns && a.duration_ns == b.duration_ns;
}

int history_open(struct history *history, const char *dir, struct error *err)
{
	*history = (struct history){ xasprintf("%s/" STORE_WINDOWS_DIR, dir) };
	history->dir_fd = open(history->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (history->dir_fd < 0 && errno == ENOENT) {
		*strrchr(history->path, '/') = '\0';
		history->dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	if (history->dir_fd < 0)
		return error_set(err, -errno, "open the store in %s", dir);
	/* A daemon that is stuck with the lock changes nothing while it is. */
	for (int i = 0; i < LOCK_TRIES && flock(history->dir_fd, LOCK_SH | LOCK_NB) < 0 &&
			errno == EWOULDBLOCK;
	     i++)
		usleep(LOCK_PAUSE_US);
	if (store_list(history->path, &history->entries, NULL, err) < 0)
		return error_code(err);

	struct store_entry *entries = history->entries.items;
	size_t kept = 0;

	/* One that was renamed during the listing is there under both names. */
	for (size_t i = 0; i < history->entries.len; i++)
		if (!kept || !is_same_window(entries[kept - 1], entries[i]))
			entries[kept++] = entries[i];
	history->entries.len = kept;
	return 0;
}

int history_load(const struct history *history, struct store_entry entry,
		 struct stored_window *window, struct error *err)
{
	int code = stored_window_read(history->dir_fd, store_name_of(entry).text, window, err);

	entry.unsent = false;
	entry.merges_from = 0;
	if (code == -ENOENT)
		code = stored_window_read(history->dir_fd, store_name_of(entry).text, window, err);
	return code < 0 ? error_wrap(err, "%s", history->path) : 0;
}

bool history_load_digest(const struct history *history, struct store_entry entry, struct bytes *out)
{
	return stored_window_read_digest(history->dir_fd, store_name_of(entry).text, out);
}

void history_fini(struct history *history)
{
	if (history->path)
		cleanup_fd(&history->dir_fd);
	free(TAKE(history->path));
	vec_fini(&history->entries);
}
