#include "objfile/helper/lines_worker.h"

#include <fcntl.h>
#include <linux/ioprio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "indexer/elf/index_writer.h"
#include "indexer/indexer.h"
#include "objfile/helper/download.h"

#define LARGE_DWARF (16 << 20) /* of files, however compressed */
/* To parse less than this costs less than the processes that a second request would start. */
#define TINY_DWARF (256 << 10)
#define TINY_LIMIT_MS 200
#define PARSER_HEAP (UINT64_C(192) << 20)
#define SCRATCH_ON_DISK (UINT64_C(4) << 30)
#define SCRATCH_IN_MEMORY (UINT64_C(64) << 20)
/* Names take 30 s at most, and DWARF this many times as long: there is more, at a low priority. */
#define PATIENCE 20
#define NICE_BACKGROUND 19
#define NICE_AWAITED 5

enum variant {
	LINES_ALONE = 1,
	LINES_AND_SYMBOLS, /* from a debug file that the first stage did not have */
	LINES_DOWNLOADED,  /* with symbols too */
};

static bool lacks_shared_file(const struct debug_files *files)
{
	const struct debug_links *dwarf = debug_files_dwarf(files);

	return dwarf && dwarf->shared_build_id[0] && files->shared.fd < 0;
}

static bool needs_download(const struct debug_files *files)
{
	return download_is_enabled() &&
	       (debug_files_dwarf(files) ? lacks_shared_file(files) : files->links.build_id[0]);
}

static struct file_identity key_of(const struct debug_files *files, struct file_identity identity,
				   enum variant variant)
{
	return file_identity_combine(
		identity,
		(struct file_identity){ needs_download(files) ? LINES_DOWNLOADED : variant });
}

bool lines_worker_has_hope(const struct debug_files *files)
{
	return debug_files_dwarf(files) || needs_download(files);
}

/* Our children inherit it. */
static void lower_priority(const struct worker *worker)
{
	bool awaited = worker->setup->lines_awaited;
	AUTO(fd) int oom_fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	setpriority(PRIO_PROCESS, 0,
		    MAX(getpriority(PRIO_PROCESS, 0), awaited ? NICE_AWAITED : NICE_BACKGROUND));
	if (!awaited)
		syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0,
			IOPRIO_PRIO_VALUE(IOPRIO_CLASS_IDLE, 0));
	if (oom_fd >= 0)
		dprintf(oom_fd, "1000");
}

static int download(struct worker *worker, const char *build_id, struct debug_file *slot,
		    struct error *err)
{
	uint32_t limit_ms = worker->setup->parse_limit_ms;

	index_build_enter(worker, QUEUE_DOWNLOADS, DOWNLOAD_LIMIT_MS + limit_ms);

	int fd = download_debug_file(worker->setup->cache.dir_fd, build_id, err);
	bool adopted = debug_file_adopt(slot, fd, build_id, limit_ms);

	index_build_leave(worker);
	if (fd >= 0 && !adopted)
		return error_msg(err, -EBADMSG, "debuginfod sent another file than %s", build_id);
	return fd == -ENOENT ? error_msg(err, -ENODATA, "debuginfod does not have %s", build_id) :
			       MIN(fd, 0);
}

static int download_missing(struct worker *worker, struct debug_files *files, struct error *err)
{
	if (!debug_files_dwarf(files) &&
	    download(worker, files->links.build_id, &files->debug, err) < 0)
		return error_code(err);
	if (!lacks_shared_file(files))
		return 0;
	return download(worker, debug_files_dwarf(files)->shared_build_id, &files->shared, err);
}

static int parse_in_sandbox(const struct sandbox_job *job, struct error *err)
{
	return indexer_write_lines(job->in_fd, job->arg, job->out_fd, err);
}

static uint64_t size_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 ? (uint64_t)st.st_size : 0;
}

static uint64_t input_bytes(const struct worker *worker, const struct debug_files *files)
{
	return size_of(worker->elf_fd) + size_of(files->debug.fd) + size_of(files->shared.fd);
}

typedef int builder(struct worker *worker, const struct index_plan *plan, struct error *err);

static int parse(struct worker *worker, const struct debug_files *files, struct file_identity key,
		 bool with_symbols, builder *build, struct error *err)
{
	AUTO(fd) int scratch_fd = index_cache_create(&worker->setup->cache);
	uint64_t room = scratch_fd < 0 ? SCRATCH_IN_MEMORY : SCRATCH_ON_DISK;

	if (scratch_fd < 0 && (scratch_fd = memfd_create("smolder-scratch", MFD_CLOEXEC)) < 0)
		return error_set(err, -errno, "create scratch file");

	const struct indexer_dwarf dwarf = { .debug_fd = files->debug.fd,
					     .shared_fd = files->shared.fd,
					     .scratch_fd = scratch_fd,
					     .scratch_bytes = room,
					     .with_symbols = with_symbols };
	const int more_fds[] = { dwarf.debug_fd, dwarf.shared_fd, scratch_fd };
	uint64_t bytes = input_bytes(worker, files);
	const struct index_plan plan = {
		.key = key,
		.queue = bytes < LARGE_DWARF ? QUEUE_SMALL_DWARF : QUEUE_LARGE_DWARF,
		.job = { .run = parse_in_sandbox,
			 .arg = &dwarf,
			 .more_fds = more_fds,
			 .nr_more_fds = ARRAY_SIZE(more_fds),
			 .limit_ms = PATIENCE * worker->setup->parse_limit_ms,
			 .memory_bytes = 3 * bytes + room + 2 * PARSER_HEAP,
			 .heap_bytes = PARSER_HEAP,
			 .output_bytes = MAX(room, INDEX_MAX_BYTES) + LARGE_DWARF },
	};

	return build(worker, &plan, err);
}

/* Names wait for this, so it must not queue behind other DWARF. */
static int build_in_haste(struct worker *worker, const struct index_plan *usual, struct error *err)
{
	struct index_plan plan = *usual;

	plan.queue = QUEUE_SMALL_FILES;
	plan.job.limit_ms = MIN(plan.job.limit_ms, TINY_LIMIT_MS);
	plan.job.stalled = index_build_leave;
	plan.job.ctx = worker;
	return index_build_anew(worker, &plan, err);
}

int lines_worker_at_once(struct worker *worker, const struct debug_files *files,
			 struct file_identity identity)
{
	struct file_identity key = key_of(files, identity, LINES_ALONE);
	int fd = index_cache_find(&worker->setup->cache, key);
	struct error ignored; /* the request for lines will meet it again */

	if (fd >= 0 || needs_download(files) || lacks_shared_file(files) ||
	    input_bytes(worker, files) >= TINY_DWARF ||
	    index_build_check_past(worker, key, &ignored) < 0)
		return fd;
	fd = parse(worker, files, key, false, build_in_haste, &ignored);
	return MAX(fd, -1);
}

/* An index with nothing in it keeps later runs from trying again. */
static void cache_nothing(const struct index_cache *cache, struct file_identity key)
{
	AUTO(fd) int fd = index_cache_create(cache);
	struct error err;

	if (fd >= 0 && indexer_write_empty(fd, &err) == 0)
		index_cache_commit(cache, key, fd);
}

int lines_worker_build(struct worker *worker, struct debug_files *files,
		       struct file_identity identity, struct error *err)
{
	bool is_news = !file_identity_equal(identity, worker->request->identity);
	bool downloads = needs_download(files);
	struct file_identity key =
		key_of(files, identity, is_news ? LINES_AND_SYMBOLS : LINES_ALONE);

	/* The index will serve every process that has the first, whatever its root. */
	if (is_news && files->foreign)
		return error_msg(err, -ESTALE, "the debug files in its root have changed");
	if (!lines_worker_has_hope(files))
		return error_msg(err, -ENODATA, "it has no DWARF");
	lower_priority(worker);

	int fd = index_cache_find(&worker->setup->cache, key);

	if (fd >= 0)
		return fd;
	if (index_build_check_past(worker, key, err) < 0)
		return error_code(err);
	if (downloads && download_missing(worker, files, err) < 0) {
		index_build_note_failure(worker, key, err->code);
		return error_code(err);
	}
	if (lacks_shared_file(files))
		return error_msg(err, -ENOLINK, "part of its DWARF is in %s, which is missing",
				 debug_files_dwarf(files)->shared_path);
	fd = parse(worker, files, key, is_news || downloads, index_build, err);
	if (fd == -EBADMSG || fd == -EFBIG)
		cache_nothing(&worker->setup->cache, key);
	return fd;
}
