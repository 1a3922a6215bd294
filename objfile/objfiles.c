#include "objfile/objfiles.h"

#include <sys/epoll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/vec.h"
#include "objfile/index_helper.h"
#include "objfile/messages.h"
#include "objfile/root_dir.h"
#include "objfile/watches.h"

#define DEFAULT_CACHE_BYTES (UINT64_C(512) << 20)
#define DEFAULT_PARSE_LIMIT_MS 30000
#define DEFAULT_RECHECK_MS 600000
/* Each of these pins its file while it waits for its turn, in case the process ends. */
#define MAX_AWAITED_LINES 32
#define MAX_PENDING 8192
#define MAX_IDLE 1024
#define IDLE_NS (120 * NS_PER_SEC)
/* How long a key is trusted. inotify misses writes by other hosts and through mappings. */
#define WATCHED_AGE_NS (600 * NS_PER_SEC)
#define UNWATCHED_AGE_NS (2 * NS_PER_SEC)
#define UNREACHABLE_AGE_NS (60 * NS_PER_SEC)

/* What all files of one identity share. */
struct contents {
	struct file_identity identity, program;
	struct index *index;
	uint32_t serial, users;
	uint64_t lines_due_ns; /* when to ask next; UINT64_MAX while asking, and once it is settled
				*/
	bool lines_logged;
};

struct objfile {
	struct file_ref ref;	  /* owns the path */
	struct file_ref fallback; /* another process to try if that one is gone; or pid 0 */
	struct file_ref newest;	  /* the last process that asked for it */
	uint64_t key, request_id;
	uint64_t root_id; /* where debug files were looked for; 0 for our own root alone */
	bool foreign;	  /* and one was found there */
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
	VEC(struct objfile *) lines_unsent; /* these two hold references */
	VEC(struct objfile *) lines_sent;
	bool skip_debug_info, lines_awaited;
	uint64_t recheck_ns, own_root_id;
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
	AUTO(fd) int dir_fd = open_cache_dir(options->cache_dir);
	AUTO(free) char *debug_dirs = absolute_dirs(options->debug_dirs);
	const struct index_worker_setup setup = {
		.inotify_fd = files->watches.fd,
		.cache = { dir_fd, options->cache_bytes ?: DEFAULT_CACHE_BYTES },
		.parse_limit_ms = options->parse_limit_ms ?: DEFAULT_PARSE_LIMIT_MS,
		.debug_dirs = debug_dirs,
		.skip_debug_info = options->skip_debug_info,
		.lines_awaited = options->lines_awaited,
	};

	files->skip_debug_info = options->skip_debug_info;
	files->lines_awaited = options->lines_awaited;
	files->recheck_ns = (options->recheck_ms ?: DEFAULT_RECHECK_MS) * NS_PER_MS;
	files->own_root_id = root_dir_id(getpid());
	if (index_helper_start(&files->helper, setup, err) < 0)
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
	vec_fini(&files->lines_unsent);
	vec_fini(&files->lines_sent);
	map_fini(&files->by_key);
	map_fini(&files->contents);
	free(files);
}

static bool same_device(const struct file_ref *a, const struct file_ref *b)
{
	return a->dev_major == b->dev_major && a->dev_minor == b->dev_minor;
}

static bool send_request(struct objfiles *files, struct objfile *file, bool for_lines)
{
	struct index_request request = { .id = ++files->last_request_id,
					 .vdso = file == files->vdso,
					 .for_lines = for_lines,
					 .root_id = file->root_id,
					 .ref = for_lines ? file->newest : file->ref };

	if (for_lines) {
		request.program = file->contents->program;
		request.identity = file->contents->identity;
		request.ref.mapped_unix_ns = 0; /* the identity is the better test */
	}
	file->request_id = request.id;
	return index_request_send(files->helper.socket, &request) == 0;
}

static bool try_send(struct objfiles *files, struct objfile *file)
{
	size_t on_device = 0;

	if (files->sent.len >= INDEX_HELPER_MAX_REQUESTS)
		return false;
	vec_for_each(other, &files->sent)
		on_device += same_device(&(*other)->ref, &file->ref);
	if (on_device >= INDEX_HELPER_MAX_PER_DEVICE || !send_request(files, file, false))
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

static void send_unsent_lines(struct objfiles *files)
{
	size_t limit = files->lines_awaited ? MAX_AWAITED_LINES : 1, kept = 0;

	vec_for_each(file, &files->lines_unsent) {
		if (files->lines_sent.len < limit && send_request(files, *file, true))
			vec_push(&files->lines_sent, *file);
		else
			files->lines_unsent.items[kept++] = *file;
	}
	files->lines_unsent.len = kept;
}

void objfiles_want_lines(struct objfiles *files, struct objfile *file)
{
	struct contents *contents = file ? file->contents : NULL;

	if (!contents || contents->lines_due_ns == UINT64_MAX || files->helper.socket < 0 ||
	    clock_mono_ns() < contents->lines_due_ns)
		return;
	contents->lines_due_ns = UINT64_MAX;
	vec_push(&files->lines_unsent, objfile_ref(file));
	send_unsent_lines(files);
}

size_t objfiles_count(const struct objfiles *files)
{
	return files->all.len;
}

size_t objfiles_lines_pending(const struct objfiles *files)
{
	return files->lines_sent.len + files->lines_unsent.len;
}

static void settle_lines(struct objfiles *files, struct objfile *file, struct index_reply *reply,
			 int lines_fd)
{
	struct contents *contents = file->contents;
	struct index *lines;

	objfile_unref(file);
	if (!reply->err.code && index_open(lines_fd, &lines, &reply->err) == 0) {
		index_attach_lines(contents->index, lines);
		return;
	}

	int code = reply->err.code;
	bool routine = code == -ENODATA || code == -ENOENT || code == -ESTALE || code == -EALREADY;
	bool for_good = code == -ECANCELED || code == -EBADMSG || code == -EFBIG;

	if (!for_good)
		contents->lines_due_ns = clock_mono_ns() + files->recheck_ns;
	if (routine || contents->lines_logged) {
		log_debug("no lines for %s: %s", file->ref.path, reply->err.text);
		return;
	}
	log_warn("no lines or inlined frames for %s: %s", file->ref.path, reply->err.text);
	contents->lines_logged = true;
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
	if (file->state == OBJFILE_PENDING)
		return true;
	/* With no helper there is no second opinion, but a file that has changed must lose its
	 * names. */
	if (files->helper.socket < 0)
		return file->state == OBJFILE_FAILED ||
		       (file->watch && watches_intact(&files->watches, file->watch));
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
static uint64_t key_in_root(const struct objfiles *files, const struct file_ref *ref,
			    uint64_t *root_id)
{
	uint64_t key = key_of(ref), of_process = root_dir_id(ref->pid);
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

struct objfile *objfiles_get_vdso(struct objfiles *files)
{
	if (!files->vdso) {
		files->vdso = objfile_ref(new_file(files, &(struct file_ref){ .path = "[vdso]" }));
		submit(files, files->vdso);
	}
	return objfile_ref(files->vdso);
}

static uint64_t first_lines_due_ns(const struct objfiles *files, struct index *index,
				   const struct index_reply *reply, int lines_fd)
{
	struct index *lines;
	struct error err;

	/* Go's own tables are in the first index, and serve in place of DWARF. */
	if (files->skip_debug_info || index_has_lines(index))
		return UINT64_MAX;
	if (lines_fd >= 0 && index_open(lines_fd, &lines, &err) == 0) {
		index_attach_lines(index, lines);
		return UINT64_MAX;
	}
	return reply->may_have_lines ? 0 : clock_mono_ns() + files->recheck_ns;
}

static int attach_contents(struct objfiles *files, struct objfile *file, struct index_reply *reply,
			   struct index_fds fds)
{
	struct file_identity identity = reply->identity;
	struct contents *contents = map_get(&files->contents, identity.low);

	if (!contents || !file_identity_equal(contents->identity, identity)) {
		struct contents fresh = { identity, reply->program, .serial = file->serial };

		if (fds.index < 0)
			return error_set(&reply->err, -EMFILE, "receive its index");
		if (index_open(fds.index, &fresh.index, &reply->err) < 0)
			return error_code(&reply->err);
		fresh.lines_due_ns = first_lines_due_ns(files, fresh.index, reply, fds.lines);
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
	/* The number of a mount namespace that has ended goes to the next one. */
	return reply->watch && !reply->foreign ? WATCHED_AGE_NS : UNWATCHED_AGE_NS;
}

static void settle(struct objfiles *files, struct objfile *file, struct index_reply *reply,
		   struct index_fds fds)
{
	bool ready = !reply->err.code && attach_contents(files, file, reply, fds) == 0;

	if (!ready)
		log_failure(file, &reply->err);
	file->state = ready ? OBJFILE_READY : OBJFILE_FAILED;
	file->unreachable = !reply->opened && reply->err.code != -ETIME;
	file->modified_unix_ns = reply->modified_unix_ns;
	file->expires_ns = clock_mono_ns() + trusted_age_ns(reply);
	file->watch = reply->watch;
	watches_hold(&files->watches, file->watch);
	file->foreign = reply->foreign;
	if (files->lines_awaited)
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
	vec_push(&files->unsent, file);
	return true;
}

static struct objfile *take_sent(struct objfile **sent, size_t *count, uint64_t request_id)
{
	for (size_t i = 0; i < *count; i++) {
		struct objfile *file = sent[i];

		if (file->request_id == request_id) {
			sent[i] = sent[--*count];
			return file;
		}
	}
	return NULL;
}

static void take_reply(struct objfiles *files, struct index_reply *reply, struct index_fds fds)
{
	struct objfile *file = take_sent(files->sent.items, &files->sent.len, reply->id);

	if (file && !retry_through_fallback(files, file, reply))
		settle(files, file, reply, fds);
	file = take_sent(files->lines_sent.items, &files->lines_sent.len, reply->id);
	if (file)
		settle_lines(files, file, reply, fds.index);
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
	vec_for_each(file, &files->lines_sent)
		objfile_unref(*file);
	vec_for_each(file, &files->lines_unsent)
		objfile_unref(*file);
	files->sent.len = files->unsent.len = files->lines_sent.len = files->lines_unsent.len = 0;
}

bool objfiles_collect(struct objfiles *files)
{
	size_t pending_before = objfiles_pending(files);

	watches_update(&files->watches, files->sent.len);
	while (files->helper.socket >= 0) {
		AUTO(index_fds) struct index_fds fds = INDEX_FDS_NONE;
		struct index_reply reply;
		int code = index_reply_receive(files->helper.socket, &reply, &fds);

		if (code == -EPIPE)
			lose_helper(files);
		if (code < 0)
			break;
		take_reply(files, &reply, fds);
	}
	send_unsent(files);
	send_unsent_lines(files);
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
