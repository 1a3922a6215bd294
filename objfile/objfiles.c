#include "objfile/objfiles.h"

#include <sys/epoll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/vec.h"
#include "objfile/index_helper.h"
#include "objfile/messages.h"
#include "objfile/watches.h"

#define DEFAULT_CACHE_BYTES (UINT64_C(512) << 20)
#define DEFAULT_PARSE_LIMIT_MS 30000
#define MAX_PENDING 8192
#define MAX_IDLE 1024
#define IDLE_NS (120 * NS_PER_SEC)
/* How long a key is trusted. inotify misses writes by other hosts and through mappings. */
#define WATCHED_AGE_NS (600 * NS_PER_SEC)
#define UNWATCHED_AGE_NS (2 * NS_PER_SEC)
#define UNREACHABLE_AGE_NS (60 * NS_PER_SEC)

/* What all files of one identity share. */
struct contents {
	struct file_identity identity;
	struct index *index;
	uint32_t serial, users;
};

struct objfile {
	struct file_ref ref;	  /* owns the path */
	struct file_ref fallback; /* another process to try if that one is gone; or pid 0 */
	uint64_t key, request_id;
	enum objfile_state state;
	uint32_t serial, refs;
	struct contents *contents; /* when ready */
	int watch;
	bool unreachable; /* it failed, but might not through another process */
	bool logged;
	uint64_t modified_unix_ns, expires_ns;
	uint64_t idle_since_ns; /* 0 until a trim finds it unreferenced */
};

struct objfiles {
	struct index_helper helper; /* its socket is -1 once it has died */
	struct watches watches;
	int epoll_fd;
	VEC(struct objfile *) all;
	VEC(struct objfile *) unsent; /* pending, oldest first */
	VEC(struct objfile *) sent;
	struct map by_key;   /* the newest file for each key */
	struct map contents; /* by identity.low */
	struct objfile *vdso;
	uint64_t last_request_id;
	uint32_t last_serial;
};

static int open_cache_dir(const char *path)
{
	struct error err;
	int fd = path ? index_cache_open_dir(path, &err) : -1;

	if (path && fd < 0)
		log_warn("%s; keeping symbol indexes in memory", err.text);
	return MAX(fd, -1);
}

static int poll_for_input(const struct objfiles *files, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return fd < 0 ? 0 : epoll_ctl(files->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static int start(struct objfiles *files, const struct objfiles_options *options, struct error *err)
{
	AUTO(fd) int dir_fd = open_cache_dir(options->cache_dir);
	struct index_cache cache = { dir_fd, options->cache_bytes ?: DEFAULT_CACHE_BYTES };

	if (index_helper_start(&files->helper, cache, files->watches.fd,
			       options->parse_limit_ms ?: DEFAULT_PARSE_LIMIT_MS, err) < 0)
		return error_code(err);
	files->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (files->epoll_fd < 0 || poll_for_input(files, files->helper.socket) < 0 ||
	    poll_for_input(files, files->watches.fd) < 0)
		return error_set(err, -errno, "set up epoll");
	return 0;
}

int objfiles_start(const struct objfiles_options *options, struct objfiles **out, struct error *err)
{
	struct objfiles *files = xcalloc(1, sizeof(*files));

	files->helper.socket = files->helper.pidfd = files->epoll_fd = -1;
	watches_init(&files->watches);
	if (start(files, options, err) < 0) {
		objfiles_stop(files);
		return error_wrap(err, "start the indexing process");
	}
	*out = files;
	return 0;
}

static void free_file(struct objfiles *files, struct objfile *file)
{
	struct contents *contents = file->contents;

	if (contents && !--contents->users) {
		if (map_get(&files->contents, contents->identity.low) == contents)
			map_remove(&files->contents, contents->identity.low);
		index_free(contents->index);
		free(contents);
	}
	if (map_get(&files->by_key, file->key) == file)
		map_remove(&files->by_key, file->key);
	watches_release(&files->watches, file->watch);
	free((char *)file->ref.path);
	free(file);
}

void objfiles_stop(struct objfiles *files)
{
	if (!files)
		return;
	index_helper_stop(&files->helper);
	watches_fini(&files->watches);
	cleanup_fd(&files->epoll_fd);
	vec_for_each(file, &files->all)
		free_file(files, *file);
	vec_fini(&files->all);
	vec_fini(&files->unsent);
	vec_fini(&files->sent);
	map_fini(&files->by_key);
	map_fini(&files->contents);
	free(files);
}

static bool same_device(const struct file_ref *a, const struct file_ref *b)
{
	return a->dev_major == b->dev_major && a->dev_minor == b->dev_minor;
}

static bool try_send(struct objfiles *files, struct objfile *file)
{
	size_t on_device = 0;

	if (files->sent.len >= INDEX_HELPER_MAX_REQUESTS)
		return false;
	vec_for_each(other, &files->sent)
		on_device += same_device(&(*other)->ref, &file->ref);
	if (on_device >= INDEX_HELPER_MAX_PER_DEVICE)
		return false;
	file->request_id = ++files->last_request_id;
	if (index_request_send(files->helper.socket, file->request_id,
			       file == files->vdso ? NULL : &file->ref) < 0)
		return false;
	vec_push(&files->sent, file);
	return true;
}

/* What cannot be sent now is sent when a reply makes room. */
static void submit(struct objfiles *files, struct objfile *file)
{
	if (files->helper.socket < 0 || objfiles_pending(files) >= MAX_PENDING) {
		file->state = OBJFILE_FAILED;
		return;
	}
	file->state = OBJFILE_PENDING;
	if (!try_send(files, file))
		vec_push(&files->unsent, file);
}

static void send_unsent(struct objfiles *files)
{
	size_t kept = 0;

	vec_for_each(file, &files->unsent) {
		if (!try_send(files, *file))
			files->unsent.items[kept++] = *file;
	}
	files->unsent.len = kept;
}

/* It starts out failed, and with no key. */
static struct objfile *new_file(struct objfiles *files, const struct file_ref *ref)
{
	struct objfile *file = xcalloc(1, sizeof(*file));

	file->ref = *ref;
	file->ref.path = xstrdup(ref->path);
	file->state = OBJFILE_FAILED;
	file->serial = ++files->last_serial;
	vec_push(&files->all, file);
	return file;
}

static uint64_t key_of(const struct file_ref *ref)
{
	uint64_t inode[] = { ref->dev_major, ref->dev_minor, ref->ino, ref->ino_generation };

	return hash_bytes(ref->path, strlen(ref->path), hash_bytes(inode, sizeof(inode), 0));
}

static bool same_key(const struct file_ref *a, const struct file_ref *b)
{
	return same_device(a, b) && a->ino == b->ino && a->ino_generation == b->ino_generation &&
	       strcmp(a->path, b->path) == 0;
}

static bool still_answers(const struct objfiles *files, const struct objfile *file,
			  const struct file_ref *ref)
{
	if (file->state == OBJFILE_PENDING || files->helper.socket < 0)
		return true;
	if (file->unreachable &&
	    (file->ref.pid != ref->pid || file->ref.mapped_unix_ns != ref->mapped_unix_ns))
		return false;
	return clock_mono_ns() < file->expires_ns &&
	       (!file->watch || watches_intact(&files->watches, file->watch));
}

struct objfile *objfiles_get(struct objfiles *files, const struct file_ref *ref)
{
	uint64_t key = key_of(ref);
	struct objfile *known = map_get(&files->by_key, key);

	watches_update(&files->watches, files->sent.len);
	if (known && !same_key(&known->ref, ref))
		known = NULL;
	if (known && still_answers(files, known, ref)) {
		/* This mapping was of what the file held before. */
		if (ref->mapped_unix_ns && ref->mapped_unix_ns < known->modified_unix_ns)
			return objfile_ref(new_file(files, ref));
		if (known->state == OBJFILE_PENDING && known->ref.pid != ref->pid) {
			known->fallback = *ref;
			known->fallback.path = known->ref.path;
		}
		return objfile_ref(known);
	}

	/* Whoever holds the old one keeps it: the key may stand for other contents by now. */
	struct objfile *file = new_file(files, ref);

	file->key = key;
	file->logged = known && known->logged;
	map_put(&files->by_key, key, file);
	submit(files, file);
	return objfile_ref(file);
}

struct objfile *objfiles_get_vdso(struct objfiles *files)
{
	if (!files->vdso) {
		files->vdso = objfile_ref(new_file(files, &(struct file_ref){ .path = "[vdso]" }));
		submit(files, files->vdso);
	}
	return objfile_ref(files->vdso);
}

static int attach_contents(struct objfiles *files, struct objfile *file,
			   struct file_identity identity, int index_fd, struct error *err)
{
	struct contents *contents = map_get(&files->contents, identity.low);

	if (!contents || !file_identity_equal(contents->identity, identity)) {
		struct contents fresh = { .identity = identity, .serial = file->serial };

		if (index_fd < 0)
			return error_set(err, -EMFILE, "receive its index");
		if (index_open(index_fd, &fresh.index, err) < 0)
			return error_code(err);
		contents = xmemdup(&fresh, sizeof(fresh));
		map_put(&files->contents, identity.low, contents);
	}
	contents->users++;
	file->contents = contents;
	file->serial = contents->serial;
	return 0;
}

static void log_failure(struct objfile *file, const struct error *err)
{
	bool routine = err->code == -ENOENT || err->code == -ESTALE || err->code == -ENOEXEC ||
		       err->code == -EALREADY;

	if (routine || file->logged) {
		log_debug("no index for %s: %s", file->ref.path, err->text);
		return;
	}
	log_warn("no names or unwind tables for %s: %s", file->ref.path, err->text);
	file->logged = true;
}

static uint64_t trusted_age_ns(const struct index_reply *reply)
{
	int code = reply->err.code;

	if (!reply->opened)
		return UNREACHABLE_AGE_NS;
	/* A shortage on our side passes. */
	if (code == -EAGAIN || code == -ENOMEM || code == -EMFILE || code == -ENFILE)
		return UNWATCHED_AGE_NS;
	return reply->watch ? WATCHED_AGE_NS : UNWATCHED_AGE_NS;
}

static void settle(struct objfiles *files, struct objfile *file, struct index_reply *reply,
		   int index_fd)
{
	bool ready = !reply->err.code &&
		     attach_contents(files, file, reply->identity, index_fd, &reply->err) == 0;

	if (!ready)
		log_failure(file, &reply->err);
	file->state = ready ? OBJFILE_READY : OBJFILE_FAILED;
	file->unreachable = !reply->opened && reply->err.code != -ETIME;
	file->modified_unix_ns = reply->modified_unix_ns;
	file->expires_ns = clock_mono_ns() + trusted_age_ns(reply);
	file->watch = reply->watch;
	watches_hold(&files->watches, file->watch);
}

/* The file must be unchanged since the first mapping, whose process holds it too. */
static bool retry_through_fallback(struct objfiles *files, struct objfile *file,
				   const struct index_reply *reply)
{
	uint64_t mapped_unix_ns = file->ref.mapped_unix_ns ?: file->fallback.mapped_unix_ns;

	if (reply->opened || !file->fallback.pid || reply->err.code == -ETIME ||
	    reply->err.code == -ESTALE)
		return false;
	file->ref = file->fallback;
	file->ref.mapped_unix_ns = mapped_unix_ns;
	file->fallback.pid = 0;
	vec_push(&files->unsent, file);
	return true;
}

static struct objfile *take_sent(struct objfiles *files, uint64_t request_id)
{
	vec_for_each(slot, &files->sent) {
		struct objfile *file = *slot;

		if (file->request_id == request_id) {
			*slot = files->sent.items[--files->sent.len];
			return file;
		}
	}
	return NULL;
}

/* A process with threads cannot safely fork another. */
static void lose_helper(struct objfiles *files)
{
	log_error("the indexing process died, so new files get no names; restart smolder");
	epoll_ctl(files->epoll_fd, EPOLL_CTL_DEL, files->helper.socket, NULL);
	index_helper_stop(&files->helper);
	vec_for_each(file, &files->all) {
		if ((*file)->state == OBJFILE_PENDING)
			(*file)->state = OBJFILE_FAILED;
	}
	files->sent.len = files->unsent.len = 0;
}

bool objfiles_collect(struct objfiles *files)
{
	size_t pending_before = objfiles_pending(files);

	watches_update(&files->watches, files->sent.len);
	while (files->helper.socket >= 0) {
		AUTO(fd) int index_fd = -1;
		struct index_reply reply;
		int code = index_reply_receive(files->helper.socket, &reply, &index_fd);

		if (code == -EPIPE)
			lose_helper(files);
		if (code < 0)
			break;

		struct objfile *file = take_sent(files, reply.id);

		if (file && !retry_through_fallback(files, file, &reply))
			settle(files, file, &reply, index_fd);
	}
	send_unsent(files);
	return objfiles_pending(files) != pending_before;
}

int objfiles_fd(const struct objfiles *files)
{
	return files->epoll_fd;
}

size_t objfiles_pending(const struct objfiles *files)
{
	return files->sent.len + files->unsent.len;
}

static bool is_idle(const struct objfile *file)
{
	return !file->refs && file->state != OBJFILE_PENDING;
}

void objfiles_trim(struct objfiles *files, uint64_t now_ns)
{
	size_t nr_idle = 0, kept = 0;

	vec_for_each(slot, &files->all)
		nr_idle += is_idle(*slot);
	vec_for_each(slot, &files->all) {
		struct objfile *file = *slot;

		if (is_idle(file) && !file->idle_since_ns)
			file->idle_since_ns = now_ns;
		if (is_idle(file) &&
		    (nr_idle > MAX_IDLE || now_ns >= file->idle_since_ns + IDLE_NS)) {
			free_file(files, file);
			nr_idle--;
		} else {
			files->all.items[kept++] = file;
		}
	}
	files->all.len = kept;
}

struct objfile *objfile_ref(struct objfile *file)
{
	if (file) {
		file->refs++;
		file->idle_since_ns = 0;
	}
	return file;
}

void objfile_unref(struct objfile *file)
{
	if (file)
		file->refs--;
}

enum objfile_state objfile_state(const struct objfile *file)
{
	return file->state;
}

const struct index *objfile_index(const struct objfile *file)
{
	return file->contents ? file->contents->index : NULL;
}

uint32_t objfile_serial(const struct objfile *file)
{
	return file->serial;
}
