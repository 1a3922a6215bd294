#include "objfile/objfiles.h"

#include <sys/epoll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/vec.h"
#include "objfile/files/root_dir.h"
#include "objfile/index_queue.h"
#include "objfile/watches.h"

#define DEFAULT_CACHE_BYTES (UINT64_C(512) << 20)
#define DEFAULT_PARSE_LIMIT_MS 30000
#define DEFAULT_RECHECK_MS 600000
#define DEFAULT_HELPERS_BYTES (UINT64_C(4) << 30)
#define WORKER_BYTES (UINT64_C(512) << 10) /* with the child that reads its file's links */
#define MIN_WORKERS 8
#define MAX_WORKERS_LOST 2 /* for one file */
#define MAX_IDLE 1024
#define IDLE_NS (120 * NS_PER_SEC)
/* How long a key is trusted. inotify misses writes by other hosts and through mappings. */
#define WATCHED_AGE_NS (600 * NS_PER_SEC)
#define UNWATCHED_AGE_NS (2 * NS_PER_SEC)
#define UNREACHABLE_AGE_NS (60 * NS_PER_SEC)

struct objfiles {
	struct index_queue queue;
	struct contents_table contents;
	struct watches watches;
	int epoll_fd;
	VEC(struct objfile *) all;
	struct map by_key; /* the newest file for each key */
	struct objfile *vdso;
	uint64_t own_root_id, nr_unparsed;
	struct root_dir_cache last_root;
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

/* The helper works in "/". */
static char *absolute_dirs(const char *dirs)
{
	AUTO(free) char *cwd = getcwd(NULL, 0);
	AUTO(free) char *copy = xstrdup(dirs ?: "");
	char *all = xstrdup(""), *rest = NULL;

	for (char *dir = strtok_r(copy, ":", &rest); dir; dir = strtok_r(NULL, ":", &rest)) {
		AUTO(free) char *before = all;

		all = xasprintf("%s%s/%s:", before, dir[0] != '/' && cwd ? cwd : "", dir);
	}
	return all;
}

static int start(struct objfiles *files, const struct objfiles_options *options, struct error *err)
{
	uint64_t helpers_bytes = options->helpers_bytes ?: DEFAULT_HELPERS_BYTES;
	uint64_t nr_workers =
		MIN(MAX(helpers_bytes / 4 / WORKER_BYTES, MIN_WORKERS), INDEX_HELPER_MAX_REQUESTS);
	const struct index_worker_setup setup = {
		.inotify_fd = files->watches.fd,
		.cache = { open_cache_dir(options->cache_dir),
			   options->cache_bytes ?: DEFAULT_CACHE_BYTES },
		.parse_limit_ms = options->parse_limit_ms ?: DEFAULT_PARSE_LIMIT_MS,
		.parsers_bytes = helpers_bytes - nr_workers * WORKER_BYTES,
		.debug_dirs = absolute_dirs(options->debug_dirs),
		.skip_debug_info = options->skip_debug_info,
		.lines_awaited = options->lines_awaited,
	};

	files->contents.skip_debug_info = options->skip_debug_info;
	files->queue.max_sent = nr_workers;
	files->queue.lines_awaited = options->lines_awaited;
	files->contents.recheck_ns = (options->recheck_ms ?: DEFAULT_RECHECK_MS) * NS_PER_MS;
	files->own_root_id = root_dir_id(getpid());
	files->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (index_keeper_init(&files->queue.keeper, setup, files->epoll_fd, err) < 0)
		return error_code(err);
	if (files->watches.fd >= 0 && epoll_ctl(files->epoll_fd, EPOLL_CTL_ADD, files->watches.fd,
						&(struct epoll_event){ EPOLLIN }) < 0)
		return error_set(err, -errno, "set up epoll");
	return 0;
}

int objfiles_start(const struct objfiles_options *options, struct objfiles **out, struct error *err)
{
	struct objfiles *files = xcalloc(1, sizeof(*files));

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
	contents_release(&files->contents, file->contents);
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
	index_queue_stop(&files->queue);
	watches_fini(&files->watches);
	cleanup_fd(&files->epoll_fd);
	vec_for_each(file, &files->all)
		free_file(files, *file);
	vec_fini(&files->all);
	map_fini(&files->by_key);
	map_fini(&files->contents.by_identity);
	free(files);
}

static void submit(struct objfiles *files, struct objfile *file)
{
	file->state = index_queue_add(&files->queue, file) ? OBJFILE_PENDING : OBJFILE_FAILED;
}

void objfiles_want_lines(struct objfiles *files, struct objfile *file)
{
	if (file && file->contents && contents_claim_lines(file->contents))
		index_queue_add_lines(&files->queue, file);
}

uint64_t objfiles_nr_unparsed(const struct objfiles *files)
{
	return files->nr_unparsed;
}

uint64_t objfiles_nr_restarts(const struct objfiles *files)
{
	return files->queue.keeper.restarts;
}

size_t objfiles_count(const struct objfiles *files)
{
	return files->all.len;
}

size_t objfiles_lines_pending(const struct objfiles *files)
{
	return index_queue_lines_pending(&files->queue);
}

/* It starts out failed, and with no key. */
static struct objfile *new_file(struct objfiles *files, const struct file_ref *ref)
{
	struct objfile *file = xcalloc(1, sizeof(*file));

	file->ref = *ref;
	file->ref.path = xstrdup(ref->path);
	file->newest = file->ref;
	file->state = OBJFILE_FAILED;
	file->serial = ++files->last_serial;
	vec_push(&files->all, file);
	return file;
}

/* An archive can hold many libraries, and an assembly may be asked for as code too. */
static uint64_t part_of(const struct file_ref *ref)
{
	return ref->in_archive ? ref->file_off : ref->is_assembly;
}

static uint64_t key_of(const struct file_ref *ref)
{
	uint64_t inode[] = { ref->dev_major, ref->dev_minor, ref->ino, ref->ino_generation,
			     part_of(ref) };

	return hash_bytes(ref->path, strlen(ref->path), hash_bytes(inode, sizeof(inode), 0));
}

static bool same_key(const struct file_ref *a, const struct file_ref *b)
{
	return file_ref_same_device(a, b) && a->ino == b->ino &&
	       a->ino_generation == b->ino_generation && part_of(a) == part_of(b) &&
	       strcmp(a->path, b->path) == 0;
}

static bool still_answers(const struct objfiles *files, const struct objfile *file,
			  const struct file_ref *ref)
{
	if (file->state == OBJFILE_PENDING)
		return true;
	if (file->unreachable &&
	    (file->ref.pid != ref->pid || file->ref.mapped_unix_ns != ref->mapped_unix_ns))
		return false;
	return clock_mono_ns() < file->expires_ns &&
	       (!file->watch || watches_intact(&files->watches, file->watch));
}

/*
 * Containers can share a file and differ in their debug files, so each root gets an objfile of its
 * own. The first has the plain key, and also serves processes that are gone if it is fit for any.
 */
static uint64_t key_in_root(struct objfiles *files, const struct file_ref *ref, uint64_t *root_id)
{
	uint64_t key = key_of(ref), of_process = root_dir_id_cached(&files->last_root, ref->pid);
	const struct objfile *first = map_get(&files->by_key, key);

	*root_id = of_process ?: root_dir_id_of_ancestors(ref);
	if (*root_id == files->own_root_id)
		*root_id = 0;
	if (!first || first->root_id == *root_id ||
	    (!of_process && first->state == OBJFILE_READY && !first->foreign))
		return key;
	return hash_combine(key, *root_id);
}

struct objfile *objfiles_get(struct objfiles *files, const struct file_ref *ref)
{
	uint64_t root_id, key = key_in_root(files, ref, &root_id);
	struct objfile *known = map_get(&files->by_key, key);

	watches_update(&files->watches, files->queue.sent.len);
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
		known->newest = *ref;
		known->newest.path = known->ref.path;
		return objfile_ref(known);
	}

	/* Whoever holds the old one keeps it: the key may stand for other contents by now. */
	struct objfile *file = new_file(files, ref);

	file->key = key;
	file->root_id = root_id;
	file->logged = known && known->logged;
	map_put(&files->by_key, key, file);
	submit(files, file);
	return objfile_ref(file);
}

static struct objfile *new_vdso(struct objfiles *files, const struct file_ref *ref)
{
	struct objfile *file = objfile_ref(new_file(files, ref));

	file->is_vdso = true;
	submit(files, file);
	return file;
}

struct objfile *objfiles_get_vdso(struct objfiles *files, const struct file_ref *ref)
{
	if (ref)
		return new_vdso(files, ref);
	if (!files->vdso)
		files->vdso = new_vdso(files, &(struct file_ref){ .path = "[vdso]" });
	return objfile_ref(files->vdso);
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
	/* The number of a mount namespace that has ended goes to the next one. */
	return reply->watch && !reply->foreign ? WATCHED_AGE_NS : UNWATCHED_AGE_NS;
}

static void settle(struct objfiles *files, struct objfile *file, struct index_reply *reply,
		   struct index_fds fds)
{
	if (!reply->err.code)
		file->contents = contents_acquire(&files->contents, reply, fds, file->serial);
	if (file->contents)
		file->serial = file->contents->serial;
	else
		log_failure(file, &reply->err);
	file->state = file->contents ? OBJFILE_READY : OBJFILE_FAILED;
	file->is_not_elf = reply->err.code == -ENOEXEC;
	file->member_off = file->contents ? reply->member_off : 0;
	file->unreachable = !reply->opened && reply->err.code != -ETIME;
	file->modified_unix_ns = reply->modified_unix_ns;
	file->expires_ns = clock_mono_ns() + trusted_age_ns(reply);
	file->watch = reply->watch;
	watches_hold(&files->watches, file->watch);
	file->foreign = reply->foreign;
	if (files->queue.lines_awaited)
		objfiles_want_lines(files, file);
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
	index_queue_add_again(&files->queue, file);
	return true;
}

/* Workers parse nothing, so one that dies was most likely killed, and the file is not to blame. */
static bool retry_after_kill(struct objfiles *files, struct objfile *file,
			     const struct index_reply *reply)
{
	if (reply->err.code != -ECHILD || ++file->nr_workers_lost > MAX_WORKERS_LOST)
		return false;
	index_queue_add_again(&files->queue, file);
	return true;
}

static void take_reply(struct objfiles *files, struct index_reply *reply, struct index_fds fds)
{
	struct objfile *file = index_queue_take(&files->queue, reply->id);

	if (file && !retry_after_kill(files, file, reply) &&
	    !retry_through_fallback(files, file, reply))
		settle(files, file, reply, fds);
	file = index_queue_take_lines(&files->queue, reply->id);
	if (file)
		contents_settle_lines(&files->contents, file->contents, reply, fds.index,
				      file->ref.path);
	objfile_unref(file);
}

bool objfiles_collect(struct objfiles *files)
{
	size_t pending_before = objfiles_pending(files);

	watches_update(&files->watches, files->queue.sent.len);
	for (;;) {
		AUTO(index_fds) struct index_fds fds = INDEX_FDS_NONE;
		struct index_reply reply;

		if (!index_keeper_receive(&files->queue.keeper, &reply, &fds))
			break;
		files->nr_unparsed += reply.err.code == -ECANCELED;
		take_reply(files, &reply, fds);
	}
	index_queue_flush(&files->queue);
	return objfiles_pending(files) != pending_before;
}

int objfiles_fd(const struct objfiles *files)
{
	return files->epoll_fd;
}

size_t objfiles_pending(const struct objfiles *files)
{
	return index_queue_pending(&files->queue);
}

static bool is_idle(const struct objfile *file)
{
	return !file->refs && file->state != OBJFILE_PENDING;
}

void objfiles_trim(struct objfiles *files, uint64_t now_ns)
{
	size_t max_idle = memory_has_room(MEMORY_FOR_CACHES, 0) ? MAX_IDLE : 0;
	size_t nr_idle = 0, kept = 0;

	vec_for_each(slot, &files->all)
		nr_idle += is_idle(*slot);
	vec_for_each(slot, &files->all) {
		struct objfile *file = *slot;

		if (is_idle(file) && !file->idle_since_ns)
			file->idle_since_ns = now_ns;
		if (is_idle(file) &&
		    (nr_idle > max_idle || now_ns >= file->idle_since_ns + IDLE_NS)) {
			free_file(files, file);
			nr_idle--;
		} else {
			files->all.items[kept++] = file;
		}
	}
	files->all.len = kept;
}
