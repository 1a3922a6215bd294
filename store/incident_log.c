#include "store/incident_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "store/dir.h"

#define HISTORY_NS (300 * NS_PER_SEC)
/* A death this soon after one like it is a repeat, until the first of them is this old. */
#define REPEAT_GAP_NS (600 * NS_PER_SEC)
#define REPEAT_SPAN_NS (NS_PER_SEC * 6 * 3600)
#define MAX_NEW 16 /* for one window */
#define MAX_KEPT 64
#define MAX_KEPT_OF_A_SERVICE 8
#define STORE_PARTS 8	 /* incidents may take this part of --store-size, beside the store */
#define INCIDENT_PARTS 4 /* and one incident this part of that */
#define AGE_FACTOR 7	 /* times --store-age */
#define BLOCK_BYTES 4096
#define DIR_MODE 0750

static void remove_incident(const char *state_dir, uint64_t id)
{
	AUTO(free) char *path = incident_path(state_dir, id);
	AUTO(dir) DIR *dir = opendir(path);

	for (struct dirent *file; dir && (file = readdir(dir));)
		unlinkat(dirfd(dir), file->d_name, 0);
	rmdir(path);
}

/* A window that the store or another incident has too is counted all the same. */
static uint64_t bytes_of(const char *state_dir, uint64_t id)
{
	AUTO(free) char *path = incident_path(state_dir, id);
	AUTO(dir) DIR *dir = opendir(path);
	uint64_t bytes = 0;
	struct stat st;

	for (struct dirent *file; dir && (file = readdir(dir));)
		if (fstatat(dirfd(dir), file->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(st.st_mode))
			bytes += align_up((uint64_t)st.st_size, BLOCK_BYTES);
	return bytes;
}

/* One service's many incidents push out its own, and not the others'. */
void incident_log_prune(const char *state_dir, struct store_limits limits, uint64_t now_unix_ns)
{
	AUTO(incidents) struct incidents all = {};
	uint64_t bytes = 0, nr_kept = 0;
	struct error ignored;

	if (incidents_list(state_dir, &all, &ignored) < 0)
		return;
	for (size_t i = all.len; i-- > 0;) {
		const struct incident *it = &all.items[i];
		uint64_t own_bytes = bytes_of(state_dir, it->id), nr_later = 0;

		for (size_t later = i + 1; later < all.len; later++)
			nr_later += strcmp(incident_service(&all.items[later]),
					   incident_service(it)) == 0;
		if ((now_unix_ns - MIN(now_unix_ns, it->last_ns)) / AGE_FACTOR > limits.age_ns ||
		    nr_kept == MAX_KEPT || nr_later >= MAX_KEPT_OF_A_SERVICE ||
		    (nr_kept && bytes + own_bytes > limits.bytes / STORE_PARTS)) {
			remove_incident(state_dir, it->id);
		} else {
			bytes += own_bytes;
			nr_kept++;
		}
	}
}

static int write_description(int dir_fd, const struct incident *incident)
{
	json_t *object = incident_to_json(incident);
	AUTO(free) char *text = json_dumps(object, JSON_INDENT(1));

	json_decref(object);
	return text ? store_dir_write(&(struct store_dir){ .fd = dir_fd }, INCIDENT_FILE, text,
				      strlen(text), false) :
		      -EILSEQ;
}

/* Some file systems have no hard links. */
static bool keep_window(const char *state_dir, struct store_entry entry, int dir_fd)
{
	AUTO(free)
	char *from = xasprintf("%s/" STORE_WINDOWS_DIR "/%s", state_dir, store_name_of(entry).text);
	AUTO(bytes) struct bytes data = {};
	struct error ignored;

	entry.unsent = false;
	entry.merges_from = 0;
	return linkat(AT_FDCWD, from, dir_fd, store_name_of(entry).text, 0) == 0 ||
	       (file_read(AT_FDCWD, from, entry.size, &data, &ignored) == 0 &&
		store_dir_write(&(struct store_dir){ .fd = dir_fd }, store_name_of(entry).text,
				data.items, data.len, false) == 0);
}

static void keep_windows(const char *state_dir, const struct store *store, uint64_t time_ns,
			 int dir_fd)
{
	uint64_t room = store_get_limits(store).bytes / STORE_PARTS / INCIDENT_PARTS, bytes = 0;

	for (size_t i = store_count(store); i-- > 0;) {
		struct store_entry entry = store_entry(store, i);

		if (entry.time_ns + entry.duration_ns + HISTORY_NS <= time_ns ||
		    (bytes && bytes + entry.size > room))
			break;
		/* A window's times are taken a moment before its samples are cut off. */
		if (entry.time_ns <= time_ns + NS_PER_SEC / 10 &&
		    keep_window(state_dir, entry, dir_fd))
			bytes += align_up(entry.size, BLOCK_BYTES);
	}
}

/* With no @store, it only rewrites the description. Readers go by that, so it comes last. */
static int write_incident(const char *state_dir, const struct store *store,
			  const struct incident *incident, struct error *err)
{
	AUTO(free) char *parent = xasprintf("%s/" INCIDENTS_DIR, state_dir);
	AUTO(free) char *path = incident_path(state_dir, incident->id);

	if (store) {
		remove_incident(state_dir, incident->id); /* what a crash may have left */
		if ((mkdir(parent, DIR_MODE) < 0 && errno != EEXIST) || mkdir(path, DIR_MODE) < 0)
			return error_set(err, -errno, "create %s", path);
	}

	AUTO(fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "open %s", path);
	if (store)
		keep_windows(state_dir, store, incident->time_ns, fd);

	int code = write_description(fd, incident);

	if (code < 0 && store)
		remove_incident(state_dir, incident->id);
	return code < 0 ? error_set(err, code, "write %s/" INCIDENT_FILE, path) : 0;
}

static struct incident *find_like(const struct incidents *kept, const struct incident *incident)
{
	for (size_t i = kept->len; i-- > 0;) {
		struct incident *it = &kept->items[i];

		if (incident->time_ns < it->last_ns + REPEAT_GAP_NS &&
		    incident->time_ns < it->time_ns + REPEAT_SPAN_NS &&
		    strcmp(incident_service(it), incident_service(incident)) == 0 &&
		    strcmp(it->cause, incident->cause) == 0 &&
		    (incident->is_repeat || strcmp(it->function, incident->function) == 0))
			return it;
	}
	return NULL;
}

static void announce(const struct incident *incident, const struct incident *kept_as)
{
	const char *pid = labels_get(&incident->labels, PROFILE_LABEL_PID);

	if (kept_as == incident)
		log_warn("incident %" PRIu64
			 ": %s (pid %s), %s, in %s; see smolder incidents %" PRIu64,
			 incident->id, incident_service(incident), pid,
			 incident_cause_text(incident), incident->function, incident->id);
	else
		log_warn("incident %" PRIu64 " again: %s (pid %s), %s, %" PRIu64 " times so far",
			 kept_as->id, incident_service(incident), pid,
			 incident_cause_text(incident), kept_as->count);
}

/* It may take over @incident, for @kept. */
static int add_one(const char *state_dir, const struct store *store, struct incidents *kept,
		   size_t most, struct incident *incident, struct error *err)
{
	struct incident *like = find_like(kept, incident);

	if (like) {
		like->count += incident->count;
		like->last_ns = MAX(like->last_ns, incident->last_ns);
		announce(incident, like);
		return write_incident(state_dir, NULL, like, err);
	}
	if (kept->len >= most)
		return error_msg(err, -ENOSPC, "over %d came in one window", MAX_NEW);
	incident->id = kept->len ? kept->items[kept->len - 1].id + 1 : 1;
	if (write_incident(state_dir, store, incident, err) < 0)
		return error_code(err);
	announce(incident, incident);
	vec_push(kept, *incident);
	*incident = (struct incident){};
	return 0;
}

size_t incident_log_add(const char *state_dir, const struct store *store,
			struct incidents *incidents)
{
	AUTO(incidents) struct incidents kept = {};
	struct error err;
	int code = incidents_list(state_dir, &kept, &err);
	size_t most = kept.len + MAX_NEW, nr_lost = 0;

	vec_for_each(it, incidents) {
		if (code == 0 && add_one(state_dir, store, &kept, most, it, &err) == 0)
			continue;
		log_warn("an incident was not kept: %s, %s, in %s: %s", incident_service(it),
			 incident_cause_text(it), it->function, err.text);
		nr_lost++;
	}
	incident_log_prune(state_dir, store_get_limits(store), clock_unix_ns());
	return nr_lost;
}
