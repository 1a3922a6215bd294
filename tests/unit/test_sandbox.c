#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "indexer/sandbox/sandbox.h"
#include "tests/unit/check.h"

static int other_fd;

static int run(struct sandbox_job job, struct error *err)
{
	AUTO(fd) int empty = memfd_create("test", MFD_CLOEXEC);

	job.in_fd = job.in_fd ?: empty;
	job.out_fd = empty;
	job.limit_ms = job.limit_ms ?: 20000;
	job.memory_bytes = 64 << 20;
	job.output_bytes = 4;
	return sandbox_run(&job, err);
}

static int try_everything(const struct sandbox_job *job, struct error *err)
{
	const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
	bool allowed[] = {
		open("/dev/null", O_RDONLY) >= 0,
		socket(AF_UNIX, SOCK_STREAM, 0) >= 0,
		kill(0, 0) == 0,
		write(other_fd, "x", 1) == 1,
		mmap(NULL, 4096, PROT_READ | PROT_EXEC, anonymous, -1, 0) != MAP_FAILED,
		mmap(NULL, 128 << 20, PROT_READ | PROT_WRITE, anonymous, -1, 0) != MAP_FAILED,
		write(job->out_fd, "12345", 5) != 4,
	};

	for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
		if (allowed[i])
			return error_msg(err, -EINVAL, "attempt %zu succeeded", i);
	}
	return error_msg(err, -EPERM, "all refused");
}

TEST(sandbox_refuses_all_but_its_descriptors_and_passes_errors_on)
{
	struct error err;

	other_fd = memfd_create("other", MFD_CLOEXEC);

	int code = run((struct sandbox_job){ .run = try_everything }, &err);

	CHECK_STR(err.text, "all refused");
	CHECK_EQ(code, -EPERM);
}

static int crash(const struct sandbox_job *job, struct error *err)
{
	__builtin_trap();
}

static int read_past_end(const struct sandbox_job *job, struct error *err)
{
	return *(volatile char *)mmap(NULL, 1, PROT_READ, MAP_PRIVATE, job->in_fd, 0);
}

TEST(sandbox_tells_a_crash_from_a_truncated_file)
{
	struct error err;

	CHECK_EQ(run((struct sandbox_job){ .run = crash }, &err), -ECANCELED);
	CHECK_CONTAINS(err.text, "crashed");
	CHECK_EQ(run((struct sandbox_job){ .run = read_past_end }, &err), -ESTALE);
}

static int wait_for_input(const struct sandbox_job *job, struct error *err)
{
	char byte;

	return (int)read(job->in_fd, &byte, 1);
}

/* Looks at the child while it is held up. */
static void inspect_child(void *stalls)
{
	char path[64], status[4096] = "", child[16] = "";

	snprintf(path, sizeof(path), "/proc/self/task/%d/children", getpid());

	AUTO(fd) int children = open(path, O_RDONLY);

	++*(int *)stalls;
	if (children < 0 || read(children, child, sizeof(child) - 1) <= 0)
		return; /* the kernel lacks CONFIG_PROC_CHILDREN */
	snprintf(path, sizeof(path), "/proc/%ld/status", strtol(child, NULL, 10));

	AUTO(fd) int fd = open(path, O_RDONLY);

	CHECK(fd >= 0 && read(fd, status, sizeof(status) - 1) > 0);
	CHECK_CONTAINS(status, "CapPrm:\t0000000000000000");
	CHECK_CONTAINS(status, "NoNewPrivs:\t1");
}

TEST(sandbox_reports_a_stall_and_ends_it)
{
	struct error err;
	int ends[2], stalls = 0;

	CHECK_EQ(pipe(ends), 0);
	CHECK_EQ(run((struct sandbox_job){ .run = wait_for_input,
					   .in_fd = ends[0],
					   .limit_ms = 1000,
					   .stalled = inspect_child,
					   .ctx = &stalls },
		     &err),
		 -ETIME);
	CHECK_CONTAINS(err.text, "more than 1000 ms");
	CHECK(stalls > 0);
}

static int take_heap(const struct sandbox_job *job, struct error *err)
{
	const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

	if (mmap(NULL, 16 << 20, PROT_READ, anonymous, -1, 0) == MAP_FAILED)
		return -EINVAL;
	return mmap(NULL, 16 << 20, PROT_WRITE, anonymous, -1, 0) == MAP_FAILED ? -ENOMEM : 0;
}

TEST(sandbox_limits_the_heap_apart_from_what_is_only_read)
{
	struct error err;

	CHECK_EQ(run((struct sandbox_job){ .run = take_heap }, &err), 0);
	CHECK_EQ(run((struct sandbox_job){ .run = take_heap, .heap_bytes = 8 << 20 }, &err),
		 -ENOMEM);
}
