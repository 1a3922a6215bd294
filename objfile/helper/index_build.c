#include "objfile/helper/index_build.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "objfile/index/index.h"

#define BAD_FILE_NS (3600 * NS_PER_SEC)
#define GRACE_NS (5 * NS_PER_SEC)
#define FOUR_PARSERS_BYTES (UINT64_C(256) << 20)
#define MAX_MAPPED_BYTES (UINT64_C(16) << 20)

struct turn {
	enum worker_queue queue;
	uint64_t bytes;
};

/* A queue is a byte of the lock file. The kernel unlocks it for a worker that dies. */
static void set_lock(const struct worker *worker, off_t byte, short type)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	fcntl(worker->setup->locks_fd, F_SETLKW, &lock);
}

/* Time in a queue does not count against a worker. */
static void wait_for_lock(const struct worker *worker, off_t byte, uint32_t limit_ms)
{
	*worker->deadline_ns = UINT64_MAX;
	set_lock(worker, byte, F_WRLCK);
	*worker->deadline_ns = clock_mono_ns() + limit_ms * NS_PER_MS + GRACE_NS;
}

void index_build_enter(const struct worker *worker, enum worker_queue queue, uint32_t limit_ms)
{
	wait_for_lock(worker, queue, limit_ms);
}

void index_build_leave(void *worker)
{
	struct flock all = { .l_type = F_UNLCK, .l_whence = SEEK_SET };

	fcntl(((const struct worker *)worker)->setup->locks_fd, F_SETLK, &all);
}

static struct bad_file *slot_of(const struct worker *worker, struct file_identity key)
{
	return &worker->setup->bad_files[key.low % NR_BAD_FILES];
}

void index_build_note_failure(const struct worker *worker, struct file_identity key, int code)
{
	if (code == -ETIME || code == -ECANCELED || code == -EBADMSG || code == -EFBIG) {
		slot_of(worker, key)->identity_high = key.high;
		slot_of(worker, key)->until_ns = clock_mono_ns() + BAD_FILE_NS;
	}
}

int index_build_check_past(const struct worker *worker, struct file_identity key, struct error *err)
{
	const struct bad_file *bad = slot_of(worker, key);

	if (bad->identity_high == key.high && clock_mono_ns() < bad->until_ns)
		return error_msg(err, -EALREADY, "the same contents failed before");
	return 0;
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

/* The parsers' memory is divided among the queues. Where it is scarce, sizes share a queue. */
static struct turn turn_for(enum worker_queue queue, uint64_t bytes)
{
	if (bytes >= FOUR_PARSERS_BYTES &&
	    (queue == QUEUE_SMALL_FILES || queue == QUEUE_SMALL_DWARF))
		return (struct turn){ queue, bytes / 8 };
	if (bytes >= FOUR_PARSERS_BYTES)
		return (struct turn){ queue, bytes / 8 * 3 };
	if (queue == QUEUE_SMALL_FILES || queue == QUEUE_LARGE_FILES)
		return (struct turn){ QUEUE_LARGE_FILES, bytes / 3 * 2 };
	return (struct turn){ QUEUE_LARGE_DWARF, bytes / 3 };
}

static void fit_job(struct sandbox_job *job, uint64_t bytes, bool writes_to_memory)
{
	/* Its index and its scratch file. */
	if (writes_to_memory) {
		job->output_bytes = MIN(job->output_bytes, bytes / 4);
		bytes -= 2 * job->output_bytes;
	}
	job->mapped_bytes = MIN(bytes / 8, MAX_MAPPED_BYTES);
	/* Pages come in between two checks too. */
	job->heap_bytes = MIN(job->heap_bytes, bytes - 2 * job->mapped_bytes);
}

static int parse_into(struct worker *worker, const struct index_plan *plan, int index_fd,
		      bool in_memory, struct error *err)
{
	struct turn turn = turn_for(plan->queue, worker->setup->parsers_bytes);
	struct sandbox_job job = plan->job;

	job.in_fd = worker->elf_fd;
	job.out_fd = index_fd;
	fit_job(&job, turn.bytes, in_memory);
	wait_for_lock(worker, turn.queue, job.limit_ms);

	int code = sandbox_run(&job, err);

	set_lock(worker, turn.queue, F_UNLCK);
	if (code == -ECANCELED && job.heap_bytes < plan->job.heap_bytes)
		code = error_remedy(
			err, "it had %" PRIu64 " MiB, and a higher --memory-limit gives more",
			job.heap_bytes >> 20);
	/* A parser that timed out may be stuck on the file, and then so would we be. */
	if (code != -ETIME && check_unchanged(worker, err) < 0)
		return error_code(err);
	return code < 0 ? code : index_verify(index_fd, err);
}

static int build_in_memory(struct worker *worker, const struct index_plan *plan, struct error *err)
{
	AUTO(fd) int fd = memfd_create("smolder-index", MFD_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "create index in memory");
	return parse_into(worker, plan, fd, true, err) < 0 ? error_code(err) : take_fd(&fd);
}

int index_build_anew(struct worker *worker, const struct index_plan *plan, struct error *err)
{
	AUTO(fd) int fd = index_cache_create(&worker->setup->cache);

	if (fd < 0)
		return build_in_memory(worker, plan, err);

	int code = parse_into(worker, plan, fd, false, err);

	if (code == -ENOSPC || code == -EDQUOT)
		return build_in_memory(worker, plan, err);
	if (code < 0)
		return code;
	index_cache_commit(&worker->setup->cache, plan->key, fd);
	return take_fd(&fd);
}

int index_build(struct worker *worker, const struct index_plan *plan, struct error *err)
{
	/* Of several copies of one file, the first is parsed and the rest find it in the cache. */
	wait_for_lock(worker, NR_WORKER_QUEUES + (off_t)(plan->key.low >> 2), plan->job.limit_ms);

	int fd = index_cache_find(&worker->setup->cache, plan->key);

	if (fd >= 0)
		return fd;
	if (index_build_check_past(worker, plan->key, err) < 0)
		return error_code(err);
	fd = index_build_anew(worker, plan, err);
	index_build_note_failure(worker, plan->key, fd);
	return fd;
}
