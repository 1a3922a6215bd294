#include "objfile/index_worker.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/inotify.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "objfile/elf_file.h"
#include "objfile/fd_path.h"
#include "objfile/format.h"
#include "objfile/indexer.h"
#include "objfile/sandbox.h"
#include "objfile/vma.h"

#define LARGE_FILE (16 << 20)
#define PARSER_MEMORY (UINT64_C(512) << 20)
#define BAD_FILE_NS (3600 * NS_PER_SEC)
#define GRACE_NS (5 * NS_PER_SEC)

/* Bytes of the lock file. The kernel queues the waiters, and unlocks for a worker that dies. */
enum {
	LOCK_SMALL_PARSER,
	LOCK_LARGE_PARSER,
	LOCK_FIRST_IDENTITY
};

struct worker {
	const struct index_worker_setup *setup;
	_Atomic uint64_t *deadline_ns;
	struct index_reply reply;
	int elf_fd;
	struct stat st;
};

static void set_lock(const struct worker *worker, off_t byte, short type)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	fcntl(worker->setup->locks_fd, F_SETLKW, &lock);
}

/* Time in a queue does not count against a worker. */
static void wait_for_lock(const struct worker *worker, off_t byte)
{
	*worker->deadline_ns = UINT64_MAX;
	set_lock(worker, byte, F_WRLCK);
	*worker->deadline_ns =
		clock_mono_ns() + worker->setup->parse_limit_ms * NS_PER_MS + GRACE_NS;
}

static off_t parser_lock(const struct worker *worker)
{
	return worker->st.st_size < LARGE_FILE ? LOCK_SMALL_PARSER : LOCK_LARGE_PARSER;
}

static void leave_queues(void *ctx)
{
	const struct worker *worker = ctx;
	struct flock all = { .l_type = F_UNLCK, .l_whence = SEEK_SET };

	fcntl(worker->setup->locks_fd, F_SETLK, &all);
}

static int copy_vdso(struct error *err)
{
	uintptr_t start = getauxval(AT_SYSINFO_EHDR);
	struct vma vma;

	if (!start || !vma_find_own(start, &vma))
		return error_msg(err, -ENOENT, "this kernel maps no vDSO");

	AUTO(fd) int fd = memfd_create("vdso", MFD_CLOEXEC);
	int code = fd < 0 ? -errno : file_write_all(fd, (const void *)start, vma.end - start);

	return code < 0 ? error_set(err, code, "copy the vDSO") : take_fd(&fd);
}

static int check_unchanged(const struct worker *worker, struct error *err)
{
	struct stat now;

	if (fstat(worker->elf_fd, &now) < 0)
		return error_set(err, -errno, "stat file");
	if (now.st_size != worker->st.st_size ||
	    timespec_to_ns(now.st_mtim) != timespec_to_ns(worker->st.st_mtim))
		return error_msg(err, -ESTALE, "the file changed while it was read");
	return 0;
}

static int parse_into(struct worker *worker, int index_fd, struct error *err)
{
	const struct sandbox_job job = {
		.run = indexer_write,
		.in_fd = worker->elf_fd,
		.out_fd = index_fd,
		.limit_ms = worker->setup->parse_limit_ms,
		.memory_bytes = (uint64_t)worker->st.st_size + PARSER_MEMORY,
		.output_bytes = INDEX_MAX_BYTES,
		.stalled = leave_queues, /* a dead file system must not hold up the rest */
		.ctx = worker,
	};

	wait_for_lock(worker, parser_lock(worker));

	int code = sandbox_run(&job, err);

	set_lock(worker, parser_lock(worker), F_UNLCK);
	/* A parser that timed out may be stuck on the file, and then so would we be. */
	if (code != -ETIME && check_unchanged(worker, err) < 0)
		return error_code(err);
	return code < 0 ? code : index_verify(index_fd, err);
}

static int build_in_memory(struct worker *worker, struct error *err)
{
	AUTO(fd) int fd = memfd_create("smolder-index", MFD_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "create index in memory");
	return parse_into(worker, fd, err) < 0 ? error_code(err) : take_fd(&fd);
}

static int build(struct worker *worker, struct error *err)
{
	AUTO(fd) int fd = index_cache_create(&worker->setup->cache);

	if (fd < 0)
		return build_in_memory(worker, err);

	int code = parse_into(worker, fd, err);

	if (code == -ENOSPC || code == -EDQUOT)
		return build_in_memory(worker, err);
	if (code < 0)
		return code;
	index_cache_commit(&worker->setup->cache, worker->reply.identity, fd);
	return take_fd(&fd);
}

static int find_or_build(struct worker *worker, struct error *err)
{
	struct file_identity identity = worker->reply.identity;
	struct bad_file *bad = &worker->setup->bad_files[identity.low % NR_BAD_FILES];

	/* Of several copies of one file, the first is parsed and the rest find it in the cache. */
	wait_for_lock(worker, LOCK_FIRST_IDENTITY + (off_t)(identity.low >> 2));

	int fd = index_cache_find(&worker->setup->cache, identity);

	if (fd >= 0)
		return fd;
	if (bad->identity_high == identity.high && clock_mono_ns() < bad->until_ns)
		return error_msg(err, -EALREADY, "the same contents failed before");
	fd = build(worker, err);
	if (fd == -ETIME || fd == -ECANCELED || fd == -EBADMSG || fd == -EFBIG) {
		bad->identity_high = identity.high;
		bad->until_ns = clock_mono_ns() + BAD_FILE_NS;
	}
	return fd;
}

static int watch(const struct worker *worker)
{
	/* IN_UNMOUNT always comes. A watch pins the inode, but not the mount. */
	int wd = inotify_add_watch(worker->setup->inotify_fd, fd_path(worker->elf_fd).text,
				   IN_MODIFY | IN_DELETE_SELF | IN_ONESHOT);

	return MAX(wd, 0);
}

static int index_opened_file(struct worker *worker, struct error *err)
{
	Elf64_Ehdr header;

	if (fstat(worker->elf_fd, &worker->st) < 0)
		return error_set(err, -errno, "stat file");

	uint64_t modified_ns = timespec_to_ns(worker->st.st_mtim);
	ssize_t got = pread(worker->elf_fd, &header, sizeof(header), 0);

	if (got < 0)
		return error_set(err, -errno, "read file");
	worker->reply.modified_unix_ns = modified_ns <= clock_unix_ns() ? modified_ns : 0;
	if (got != sizeof(header) || !elf_file_is_native(&header))
		return error_msg(err, -ENOEXEC, "not an ELF program or library for this machine");
	if (file_identity_read(worker->elf_fd, &worker->st, &worker->reply.identity, err) < 0)
		return error_code(err);
	return find_or_build(worker, err);
}

bool index_worker_serve(const struct index_worker_setup *setup, const struct index_request *request,
			_Atomic uint64_t *deadline_ns)
{
	struct worker worker = { .setup = setup, .deadline_ns = deadline_ns };
	struct index_reply *reply = &worker.reply;
	AUTO(fd) int index_fd = -1;

	reply->id = request->id;
	worker.elf_fd =
		request->vdso ? copy_vdso(&reply->err) : file_ref_open(&request->ref, &reply->err);
	if (worker.elf_fd >= 0) {
		reply->opened = true;
		reply->watch = request->vdso ? 0 : watch(&worker);
		index_fd = index_opened_file(&worker, &reply->err);
		/* Closing can block too: let go of the queues first, and hold no file after. */
		leave_queues(&worker);
		close(worker.elf_fd);
	}
	if (index_fd >= 0)
		reply->err.code = 0;
	*deadline_ns = UINT64_MAX; /* only a busy agent can delay us now */
	return index_reply_send(setup->socket, reply, index_fd) == 0;
}
