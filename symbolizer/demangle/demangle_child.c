#include "symbolizer/demangle/demangle_child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/reader.h"

#define MAX_BATCH_BYTES \
	((size_t)DEMANGLE_CHILD_MAX_NAMES * (MAX(DEMANGLE_MAX_INPUT, DEMANGLE_MAX_OUTPUT) + 8))
#define LIFE_CPU_MS UINT32_MAX /* each batch has a limit of its own */
#define NAME "smolder-names"

struct settings {
	uint64_t memory_bytes;
	enum demangle_style style;
};

struct demangle_child {
	struct sandbox_child process;
	int names_fd, results_fd; /* files, so that neither side can block the other */
	int bell_fd;		  /* a byte each way says that one of them is ready */
};

static int demangle_batch(const struct sandbox_job *job, struct error *err)
{
	const enum demangle_style *style = job->arg;
	AUTO(bytes) struct bytes input = {};

	if (lseek(job->in_fd, 0, SEEK_SET) < 0 ||
	    file_read_fd(job->in_fd, MAX_BATCH_BYTES, &input) < 0)
		return error_msg(err, -EIO, "the names are unreadable");

	struct reader r = reader_of(input.items, input.len);

	/* Each is written at once, so that a crash tells which name caused it. */
	for (const char *name; (name = reader_str(&r));) {
		AUTO(free) char *text = demangle(name, *style);

		if (file_write_all(job->out_fd, text ?: "", strlen(text ?: "") + 1) < 0)
			return error_msg(err, -EIO, "the results cannot be written");
	}
	return 0;
}

static int serve(const struct sandbox_job *job, struct error *err)
{
	for (char ring; read(job->more_fds[0], &ring, 1) == 1;)
		if (demangle_batch(job, err) < 0 || write(job->more_fds[0], &ring, 1) != 1)
			return error_code(err);
	return 0;
}

void demangle_child_run_if_asked(char **argv)
{
	struct helper_start start;

	if (!helper_begin(argv, NAME, &start))
		return;

	const struct settings *settings = (const struct settings *)start.settings.items;

	if (start.settings.len != sizeof(*settings))
		_exit(1);

	const struct sandbox_job job = { .run = serve,
					 .arg = &settings->style,
					 .in_fd = start.fds[0],
					 .out_fd = start.fds[1],
					 .more_fds = &start.fds[2],
					 .nr_more_fds = 1,
					 .limit_ms = LIFE_CPU_MS,
					 .memory_bytes = settings->memory_bytes,
					 .output_bytes = MAX_BATCH_BYTES };

	sandbox_become_child(&job, start.parent, start.fds[3]);
}

int demangle_child_new(enum demangle_style style, uint64_t memory_bytes,
		       struct demangle_child **out, struct error *err)
{
	AUTO(demangle_child) struct demangle_child *child = xmalloc(sizeof(*child));
	int ends[2];

	*child = (struct demangle_child){ .names_fd = memfd_create("smolder-mangled", MFD_CLOEXEC),
					  .results_fd =
						  memfd_create("smolder-demangled", MFD_CLOEXEC),
					  .bell_fd = -1 };
	if (child->names_fd < 0 || child->results_fd < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, -errno, "prepare to pass the names");
	child->bell_fd = ends[0];

	AUTO(fd) int their_bell = ends[1];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, -errno, "create pipe");

	AUTO(fd) int our_report = ends[0];
	AUTO(fd) int their_report = ends[1];
	const struct helper_launch launch = {
		.name = NAME,
		.settings = &(struct settings){ memory_bytes, style },
		.settings_size = sizeof(struct settings),
		.fds = { child->names_fd, child->results_fd, their_bell, their_report },
		.nr_fds = 4,
	};

	if (helper_launch(&launch, &child->process.pid, err) < 0)
		return error_code(err);
	child->process.report_fd = take_fd(&our_report);
	*out = TAKE(child);
	return 0;
}

void demangle_child_free(struct demangle_child *child)
{
	if (!child)
		return;
	cleanup_fd(&child->bell_fd);
	sandbox_kill(&child->process);
	cleanup_fd(&child->names_fd);
	cleanup_fd(&child->results_fd);
	free(child);
}

static bool empty_file(int fd)
{
	return ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0;
}

static int await_answer(struct demangle_child *child, uint32_t limit_ms, struct error *err)
{
	char ring;

	if (poll(&(struct pollfd){ child->bell_fd, POLLIN }, 1, (int)limit_ms) <= 0) {
		sandbox_kill(&child->process);
		return error_msg(err, -ETIME, "it took more than %u ms", limit_ms);
	}
	if (recv(child->bell_fd, &ring, 1, MSG_DONTWAIT) == 1)
		return 0;
	if (sandbox_finish(&(struct sandbox_job){ .limit_ms = limit_ms }, &child->process, err) < 0)
		return error_code(err);
	return error_msg(err, -EIO, "results are missing");
}

int demangle_child_ask(struct demangle_child *child, const struct bytes *names, uint32_t limit_ms,
		       struct bytes *results, struct error *err)
{
	if (!empty_file(child->names_fd) || !empty_file(child->results_fd) ||
	    file_write_all(child->names_fd, names->items, names->len) < 0 ||
	    send(child->bell_fd, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		return error_set(err, -errno, "pass the names");

	int code = await_answer(child, limit_ms, err);

	if (lseek(child->results_fd, 0, SEEK_SET) < 0 ||
	    file_read_fd(child->results_fd, MAX_BATCH_BYTES, results) < 0)
		return error_msg(err, -EIO, "the results are unreadable");
	return code;
}

int demangle_child_check(struct demangle_child *child, uint32_t limit_ms, struct error *err)
{
	AUTO(bytes) struct bytes none = {};

	return demangle_child_ask(child, &none, limit_ms, &none, err);
}
