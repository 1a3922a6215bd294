#include "objfile/helper/index_worker.h"

#include "base/clock.h"
#include "indexer/elf/elf_file.h"
#include "indexer/indexer.h"
#include "objfile/files/root_dir.h"
#include "objfile/helper/fetch.h"
#include "objfile/helper/lines_worker.h"

#define LARGE_FILE (16 << 20)
#define PARSER_MEMORY (UINT64_C(512) << 20)

static int identify(struct worker *worker, struct error *err)
{
	Elf64_Ehdr header;
	uint64_t modified_ns = timespec_to_ns(worker->st.st_mtim);
	int is_elf = elf_file_starts_at(worker->elf_fd, 0, &header);

	if (is_elf < 0)
		return error_set(err, is_elf, "read file");
	worker->reply.modified_unix_ns = modified_ns <= clock_unix_ns() ? modified_ns : 0;
	if (!is_elf && !worker->request->ref.is_assembly)
		return error_msg(err, -ENOEXEC, "not an ELF program or library for this machine");
	return file_identity_read(worker->elf_fd, &worker->st, &worker->reply.program, err);
}

static int find_debug_files(struct worker *worker, struct debug_files *files, struct error *err)
{
	const struct index_request *request = worker->request;

	if (worker->setup->skip_debug_info)
		return 0;
	if (index_build_check_past(worker, worker->reply.program, err) < 0)
		return error_code(err);

	AUTO(fd) int root_fd = root_dir_open(&request->ref, request->root_id);
	const struct debug_search search = { .elf_fd = worker->elf_fd,
					     .path = request->ref.path,
					     .dirs = worker->setup->debug_dirs,
					     .root_fd = root_fd,
					     .limit_ms = worker->setup->parse_limit_ms };
	int code = debug_files_find(&search, files, err);

	index_build_note_failure(worker, worker->reply.program, code);
	return code;
}

static int parse_in_sandbox(const struct sandbox_job *job, struct error *err)
{
	const struct worker *worker = job->arg;

	if (worker->request->ref.is_assembly)
		return indexer_write_pdb(job->more_fds[0] < 0 ? job->in_fd : job->more_fds[0],
					 job->out_fd, err);
	return indexer_write(job->in_fd, job->more_fds[0], worker->setup->describe, job->out_fd,
			     err);
}

static int build_names(struct worker *worker, int debug_fd, struct file_identity key,
		       struct error *err)
{
	struct stat st;
	uint64_t debug_bytes = fstat(debug_fd, &st) == 0 ? (uint64_t)st.st_size : 0;
	const struct index_plan plan = {
		.key = key,
		.queue = worker->st.st_size < LARGE_FILE ? QUEUE_SMALL_FILES : QUEUE_LARGE_FILES,
		.job = { .run = parse_in_sandbox,
			 .arg = worker,
			 .more_fds = &debug_fd,
			 .nr_more_fds = 1,
			 .limit_ms = worker->setup->parse_limit_ms,
			 .memory_bytes = (uint64_t)worker->st.st_size + debug_bytes + PARSER_MEMORY,
			 .heap_bytes = PARSER_MEMORY,
			 .output_bytes = INDEX_MAX_BYTES,
			 /* A dead file system must not hold up the rest. */
			 .stalled = index_build_leave,
			 .ctx = worker },
	};

	worker->reply.identity = key;
	return index_build(worker, &plan, err);
}

static struct index_fds first_stage(struct worker *worker, const struct debug_files *files,
				    struct error *err)
{
	struct index_reply *reply = &worker->reply;
	struct index_fds fds = INDEX_FDS_NONE;

	fds.index = build_names(worker, files->debug.fd,
				debug_files_identity(files, reply->program), err);
	if (fds.index >= 0) {
		reply->foreign = files->foreign;
		reply->may_have_lines = lines_worker_has_hope(files);
		if (reply->may_have_lines)
			fds.lines = lines_worker_at_once(worker, files, reply->identity);
	} else if (files->debug.fd >= 0) {
		/* A bad debug file costs only what it would have added. */
		index_build_leave(worker);
		fds.index = build_names(worker, -1, reply->program, err);
	}
	return fds;
}

/* An assembly's index has nothing but the lines from its PDB. */
static int index_assembly(struct worker *worker, const struct debug_files *files, struct error *err)
{
	/* No ELF file's index must be found under the same key. */
	struct file_identity key =
		file_identity_combine(worker->reply.program, worker->reply.program);

	if (files->debug.fd < 0 && !files->links.has_symbols)
		return error_msg(err, -ENOENT, "it has no portable PDB");
	worker->reply.foreign = files->foreign;
	return build_names(worker, files->debug.fd, debug_files_identity(files, key), err);
}

static struct index_fds index_opened_file(struct worker *worker, struct error *err)
{
	AUTO(debug_files) struct debug_files files = DEBUG_FILES_NONE;
	const struct index_request *request = worker->request;
	struct index_fds fds = INDEX_FDS_NONE;

	if (identify(worker, err) < 0 || find_debug_files(worker, &files, err) < 0)
		return fds;
	if (request->ref.is_assembly)
		fds.index = index_assembly(worker, &files, err);
	else if (!request->for_lines)
		fds = first_stage(worker, &files, err);
	else if (!file_identity_equal(worker->reply.program, request->program))
		error_format(err, -ESTALE, false, "the file has changed");
	else
		fds.index = lines_worker_build(worker, &files,
					       debug_files_identity(&files, request->program), err);
	/* Closing a file can block too, so let go of the queues first. */
	index_build_leave(worker);
	return fds;
}

bool index_worker_serve(const struct index_worker_setup *setup, const struct index_request *request,
			_Atomic uint64_t *deadline_ns)
{
	struct worker worker = { .setup = setup, .request = request, .deadline_ns = deadline_ns };
	struct index_reply *reply = &worker.reply;
	AUTO(index_fds) struct index_fds fds = INDEX_FDS_NONE;

	reply->id = request->id;
	if (fetch_file(&worker, &reply->err) == 0)
		fds = index_opened_file(&worker, &reply->err);
	cleanup_fd(&worker.elf_fd);
	if (fds.index >= 0)
		reply->err.code = 0;
	*deadline_ns = UINT64_MAX; /* only a busy agent can delay us now */
	return index_reply_send(setup->socket, reply, fds) == 0;
}
