#include "store/incident_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "store/dir.h"

#define HISTORY_NS (300 * NS_PER_SEC)
/* A death this soon after one like it is a repeat, until the first of them is this old. */
#define REPEAT_GAP_NS (600 * NS_PER_SEC)
#define REPEAT_SPAN_NS (NS_PER_SEC * 6 * 3600)
#define LIKE_FRAMES 3 /* that two crashes must share, from their function outwards */
#define MAX_KEPT 64
#define MAX_KEPT_OF_A_SERVICE 8
#define STORE_PARTS 8	 /* incidents may take this part of --store-size, beside the store */
#define INCIDENT_PARTS 4 /* and one incident this part of that */
#define AGE_FACTOR 7	 /* times --store-age */
#define BLOCK_BYTES 4096
#define DIR_MODE 0750

/* STATE/incidents, as it was when it was opened. We are root, so no link in it is followed. */
struct log {
	const char *state_dir;
	int fd;
	struct incidents kept;
	VEC(uint64_t) unreadable; /* ids of directories with no sound description */
	uint64_t next_id;
};

struct id_name {
	char text[sizeof("18446744073709551615")];
};

static struct id_name name_of(uint64_t id)
{
	struct id_name name;

	snprintf(name.text, sizeof(name.text), "%" PRIu64, id);
	return name;
}

static int open_dir(int parent_fd, const char *name)
{
	return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static DIR *list_dir(int parent_fd, const char *name)
{
	int fd = open_dir(parent_fd, name);

	return fd < 0 ? NULL : fdopendir(fd);
}

static void cleanup_log(struct log *log)
{
	cleanup_fd(&log->fd);
	incidents_fini(&log->kept);
	vec_fini(&log->unreadable);
}

static int open_log(struct log *log, struct error *err)
{
	AUTO(free) char *path = xasprintf("%s/" INCIDENTS_DIR, log->state_dir);
	AUTO(map) struct map readable = {};

	log->fd = open_dir(AT_FDCWD, path);

	AUTO(dir) DIR *dir = log->fd < 0 ? NULL : list_dir(log->fd, ".");

	if (!dir)
		return error_set(err, -errno, "open %s", path);
	store_dir_close_to_others(log->fd, path);
	if (incidents_list(log->state_dir, &log->kept, err) < 0)
		return error_code(err);
	vec_for_each(it, &log->kept)
		map_put_num(&readable, it->id, true);
	log->next_id = 1;
	for (struct dirent *file; (file = readdir(dir));) {
		uint64_t id = incident_parse_id(file->d_name);

		if (id && !map_get_num(&readable, id))
			vec_push(&log->unreadable, id);
		log->next_id = MAX(log->next_id, id + 1);
	}
	return 0;
}

static void remove_incident(const struct log *log, uint64_t id)
{
	AUTO(dir) DIR *dir = list_dir(log->fd, name_of(id).text);

	for (struct dirent *file; dir && (file = readdir(dir));)
		unlinkat(dirfd(dir), file->d_name, 0);
	unlinkat(log->fd, name_of(id).text, dir ? AT_REMOVEDIR : 0);
}

/* The size of its files that are not among the inodes @charged. It adds them if they fit @room. */
static uint64_t charge(const struct log *log, uint64_t id, uint64_t room, struct map *charged)
{
	AUTO(dir) DIR *dir = list_dir(log->fd, name_of(id).text);
	AUTO(map) struct map own = {};
	uint64_t bytes = 0;
	struct stat st;

	for (struct dirent *file; dir && (file = readdir(dir));)
		if (fstatat(dirfd(dir), file->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(st.st_mode) && !map_get_num(charged, st.st_ino)) {
			bytes += align_up((uint64_t)st.st_size, BLOCK_BYTES);
			map_put_num(&own, st.st_ino, true);
		}
	if (bytes > room)
		return bytes;
	map_for_each(slot, &own)
		map_put_num(charged, slot->key, true);
	return bytes;
}

static bool has_expired(uint64_t time_ns, struct store_limits limits, uint64_t now_ns)
{
	return (now_ns - MIN(now_ns, time_ns)) / AGE_FACTOR > limits.age_ns;
}

static size_t count_later_of_its_service(const struct incidents *all, size_t at)
{
	size_t count = 0;

	for (size_t later = at + 1; later < all->len; later++)
		count += strcmp(incident_service(&all->items[later]),
				incident_service(&all->items[at])) == 0;
	return count;
}

/*
 * One service's many incidents push out its own, and not the others'. Returns how many of those
 * from @first_new_id on it removed.
 */
static size_t prune(const struct log *log, struct store_limits limits, uint64_t now_ns,
		    uint64_t first_new_id)
{
	uint64_t room = limits.bytes / STORE_PARTS;
	AUTO(map) struct map charged = {};
	size_t nr_kept = 0, nr_lost = 0;
	struct stat st;

	for (size_t i = log->kept.len; i-- > 0;) {
		const struct incident *it = &log->kept.items[i];
		bool stays = nr_kept < MAX_KEPT && !has_expired(it->last_ns, limits, now_ns) &&
			     count_later_of_its_service(&log->kept, i) < MAX_KEPT_OF_A_SERVICE;
		uint64_t bytes = stays ? charge(log, it->id, room, &charged) : 0;

		if (stays && (bytes <= room || !nr_kept)) {
			room -= MIN(room, bytes);
			nr_kept++;
		} else {
			remove_incident(log, it->id);
			nr_lost += it->id >= first_new_id;
		}
	}
	vec_for_each(id, &log->unreadable)
		if (fstatat(log->fd, name_of(*id).text, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    has_expired((uint64_t)st.st_mtime * NS_PER_SEC, limits, now_ns))
			remove_incident(log, *id);
	return nr_lost;
}

void incident_log_prune(const char *state_dir, struct store_limits limits, uint64_t now_unix_ns)
{
	AUTO(log) struct log log = { state_dir, -1 };
	struct error ignored;

	if (open_log(&log, &ignored) == 0)
		prune(&log, limits, now_unix_ns, log.next_id);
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
static int write_incident(const struct log *log, const struct store *store,
			  const struct incident *incident, struct error *err)
{
	AUTO(free) char *path = incident_path(log->state_dir, incident->id);

	if (store && mkdirat(log->fd, name_of(incident->id).text, DIR_MODE) < 0)
		return error_set(err, -errno, "create %s", path);

	AUTO(fd) int fd = open_dir(log->fd, name_of(incident->id).text);

	if (fd < 0)
		return error_set(err, -errno, "open %s", path);
	if (store)
		keep_windows(log->state_dir, store, incident->time_ns, fd);

	int code = write_description(fd, incident);

	if (code < 0 && store)
		remove_incident(log, incident->id);
	return code < 0 ? error_set(err, code, "write %s/" INCIDENT_FILE, path) : 0;
}

/* The @nth frame outwards from its function's, with the line; or "". */
static const char *frame_from_function(const struct incident *incident, size_t nth)
{
	size_t at = 0;

	while (at < incident->stack.len &&
	       !text_starts_with(incident->stack.items[at], incident->function))
		at++;
	return at + nth < incident->stack.len ? incident->stack.items[at + nth] : "";
}

/* Where a process is when its memory runs out is a matter of chance. */
static bool have_one_place(const struct incident *a, const struct incident *b)
{
	for (size_t i = 0; i < LIKE_FRAMES && strcmp(a->cause, INCIDENT_CAUSE_OOM) != 0; i++)
		if (strcmp(frame_from_function(a, i), frame_from_function(b, i)) != 0)
			return false;
	return strcmp(a->function, b->function) == 0;
}

static const char *version_of(const struct incident *incident)
{
	return labels_get(&incident->labels, PROFILE_LABEL_VERSION) ?: "";
}

static struct incident *find_like(const struct incidents *kept, const struct incident *incident)
{
	for (size_t i = kept->len; i-- > 0;) {
		struct incident *it = &kept->items[i];

		if (incident->time_ns < it->last_ns + REPEAT_GAP_NS &&
		    incident->time_ns < it->time_ns + REPEAT_SPAN_NS &&
		    strcmp(incident_service(it), incident_service(incident)) == 0 &&
		    strcmp(version_of(it), version_of(incident)) == 0 &&
		    strcmp(it->cause, incident->cause) == 0 &&
		    (incident->is_repeat || have_one_place(it, incident)))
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

/* It may take over @incident. */
static int add_one(struct log *log, const struct store *store, uint64_t first_new_id,
		   struct incident *incident, struct error *err)
{
	struct incident *like = find_like(&log->kept, incident);

	if (like) {
		like->count += incident->count;
		like->last_ns = MAX(like->last_ns, incident->last_ns);
		announce(incident, like);
		return write_incident(log, NULL, like, err);
	}
	if (log->next_id - first_new_id == MAX_KEPT)
		return error_msg(err, -ENOSPC, "over %d came in one window", MAX_KEPT);
	incident->id = log->next_id;
	if (write_incident(log, store, incident, err) < 0)
		return error_code(err);
	log->next_id++;
	announce(incident, incident);
	vec_push(&log->kept, *incident);
	*incident = (struct incident){};
	return 0;
}

size_t incident_log_add(const char *state_dir, const struct store *store,
			struct incidents *incidents)
{
	AUTO(free) char *path = xasprintf("%s/" INCIDENTS_DIR, state_dir);
	AUTO(log) struct log log = { state_dir, -1 };
	struct error err;
	int code = mkdir(path, DIR_MODE) < 0 && errno != EEXIST ?
			   error_set(&err, -errno, "create %s", path) :
			   open_log(&log, &err);
	uint64_t first_new_id = log.next_id;
	size_t nr_lost = 0;

	vec_for_each(it, incidents) {
		if (code == 0 && add_one(&log, store, first_new_id, it, &err) == 0)
			continue;
		log_warn("an incident was not kept: %s, %s, in %s: %s", incident_service(it),
			 incident_cause_text(it), it->function, err.text);
		nr_lost++;
	}
	return nr_lost +
	       (code ? 0 : prune(&log, store_get_limits(store), clock_unix_ns(), first_new_id));
}
