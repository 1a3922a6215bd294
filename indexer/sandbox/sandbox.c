#include "indexer/sandbox/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/memory.h"
#include "base/starvation.h"
#include "objfile/index/pages.h"

#define NOBODY 65534
#define STALL_MS 200
#define PAGES_CHECK_US 1000
#define MAX_ERRNO 4095

static scmp_filter_ctx filter;

static void close_span(unsigned int first, unsigned int last)
{
	if (first > last || syscall(SYS_close_range, first, last, 0) == 0)
		return;
	/* A container's own seccomp policy may predate that call. */
	for (long fd = first, limit = sysconf(_SC_OPEN_MAX); fd <= last && fd < limit; fd++)
		close((int)fd);
}

void sandbox_close_others(const int *keep, size_t count)
{
	for (int from = 0;;) {
		int next = INT_MAX;

		for (size_t i = 0; i < count; i++) {
			if (keep[i] >= from)
				next = MIN(next, keep[i]);
		}
		if (next > from)
			close_span((unsigned int)from, (unsigned int)next - 1);
		if (next == INT_MAX)
			break;
		from = next + 1;
	}

	int fd;

	do {
		fd = open("/dev/null", O_RDWR);
	} while (fd >= 0 && fd <= STDERR_FILENO);
	cleanup_fd(&fd);
}

static int set_limits(const struct sandbox_job *job, struct error *err)
{
	AUTO(fd) int fd = memory_open_resident();
	struct memory_resident used = memory_read_resident(fd);

	if (!used.address_bytes)
		return error_msg(err, -EIO, "/proc/self/statm is unreadable");

	const struct {
		int resource;
		rlim_t value;
	} limits[] = {
		{ RLIMIT_AS, used.address_bytes + job->memory_bytes },
		{ RLIMIT_DATA,
		  job->heap_bytes ? used.data_bytes + job->heap_bytes : RLIM_INFINITY },
		{ RLIMIT_FSIZE, job->output_bytes },
		{ RLIMIT_CPU, job->limit_ms / 1000 + 2 },
		{ RLIMIT_CORE, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct rlimit limit;

		if (getrlimit(limits[i].resource, &limit) < 0)
			return error_set(err, -errno, "read resource limit");
		limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, limits[i].value);
		if (setrlimit(limits[i].resource, &limit) < 0)
			return error_set(err, -errno, "set resource limit");
	}
	return 0;
}

int sandbox_drop_privileges(struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* A service may lack CAP_SETUID. Its uid gives nothing that the filter lets through. */
	if (setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
	    setresuid(NOBODY, NOBODY, NOBODY) < 0 && errno != EPERM && errno != EINVAL)
		return error_set(err, -errno, "change user");
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return error_set(err, -errno, "drop capabilities");
	return 0;
}

/* Other calls fail rather than kill, so that a new libc's harmless probing costs nothing. */
static int make_filter(struct error *err)
{
	static const int allowed[] = {
		SCMP_SYS(read),		 SCMP_SYS(pread64),	 SCMP_SYS(write),
		SCMP_SYS(lseek),	 SCMP_SYS(brk),		 SCMP_SYS(mremap),
		SCMP_SYS(munmap),	 SCMP_SYS(madvise),	 SCMP_SYS(exit_group),
		SCMP_SYS(sysinfo), /* for qsort() */
		SCMP_SYS(clock_gettime), SCMP_SYS(rt_sigreturn),
	};

	filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	if (!filter)
		return error_set(err, -ENOMEM, "create seccomp filter");

	int code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
				    SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));

	for (size_t i = 0; i < ARRAY_SIZE(allowed) && !code; i++)
		code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	if (code)
		seccomp_release(TAKE(filter));
	return code ? error_set(err, code, "create seccomp filter") : 0;
}

void sandbox_prepare(void)
{
	struct error err;

	(void)make_filter(&err);
}

static int filter_calls(struct error *err)
{
	if (!filter && make_filter(err) < 0)
		return error_code(err);

	int code = seccomp_load(filter); /* sets no_new_privs first */

	return code ? error_set(err, code, "load seccomp filter") : 0;
}

static void check_pages(int signal)
{
	int saved = errno;

	pages_check();
	errno = saved;
}

/* libdw reads where it likes, so only a timer can keep up with it. This one runs on CPU time. */
static void limit_pages(uint64_t bytes)
{
	const struct timeval tick = { .tv_usec = PAGES_CHECK_US };
	sigset_t set;

	pages_set_limit(bytes);
	sigaction(SIGPROF, &(struct sigaction){ .sa_handler = check_pages, .sa_flags = SA_RESTART },
		  NULL);
	sigemptyset(&set);
	sigaddset(&set, SIGPROF);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){ tick, tick }, NULL);
}

static int confine(const struct sandbox_job *job, pid_t parent, struct error *err)
{
	/* A sanitizer's handlers could not run here. */
	signal(SIGBUS, SIG_DFL);
	signal(SIGSEGV, SIG_DFL);
	signal(SIGXFSZ, SIG_IGN);
	memory_set_allowance(0);
	pages_start_afresh();
	if (job->mapped_bytes)
		limit_pages(job->mapped_bytes);
	if (set_limits(job, err) < 0 || sandbox_drop_privileges(err) < 0)
		return error_code(err);
	helper_die_with(parent); /* a change of user clears it */
	return filter_calls(err);
}

void sandbox_become_child(const struct sandbox_job *job, pid_t parent, int report_fd)
{
	int keep[3 + SANDBOX_MAX_MORE_FDS] = { job->in_fd, job->out_fd, report_fd };
	size_t nr_kept = 3;
	struct error report = { 0 };

	for (size_t i = 0; i < job->nr_more_fds && nr_kept < ARRAY_SIZE(keep); i++)
		keep[nr_kept++] = job->more_fds[i];
	sandbox_close_others(keep, nr_kept);
	if (confine(job, parent, &report) < 0)
		error_prepend(&report, "enter the sandbox");
	else
		report.code = job->run(job, &report);
	/* Not _exit(), before which sanitizers make calls that the filter refuses. */
	syscall(SYS_exit_group, file_write_all(report_fd, &report, sizeof(report)) < 0);
	__builtin_trap();
}

/*
 * True once the child has closed its end of the pipe, which it can do only by ending. Time that it
 * waits for a CPU does not count against it.
 */
static bool await_end(const struct sandbox_job *job, pid_t child, int report_fd)
{
	uint64_t limit_ns = job->limit_ms * NS_PER_MS, last_cpu_ns = 0;
	uint64_t deadline_ns = clock_mono_ns() + limit_ns;
	struct pollfd hangup = { .fd = report_fd };
	clockid_t cpu_clock;
	bool can_watch = clock_getcpuclockid(child, &cpu_clock) == 0;

	while (poll(&hangup, 1, (int)MIN(job->limit_ms, STALL_MS)) <= 0) {
		uint64_t cpu_ns = can_watch ? clock_read_ns(cpu_clock) : 0;

		if (clock_mono_ns() >= deadline_ns &&
		    (cpu_ns >= limit_ns || !starvation_holds_up(child)))
			return poll(&hangup, 1, 0) > 0;
		if (can_watch && job->stalled && cpu_ns == last_cpu_ns)
			job->stalled(job->ctx);
		last_cpu_ns = cpu_ns;
	}
	return true;
}

static int read_outcome(pid_t child, int report_fd, struct error *err)
{
	int status = 0;

	if (waitpid(child, &status, 0) < 0)
		return error_set(err, -errno, "wait for the parser");
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS)
		return error_msg(err, -ESTALE, "the file shrank while it was read");
	if (WIFSIGNALED(status))
		return error_msg(err, -ECANCELED, "the parser crashed or ran out of memory (%s)",
				 strsignal(WTERMSIG(status)));
	if (read(report_fd, err, sizeof(*err)) != sizeof(*err) || err->code > 0 ||
	    err->code < -MAX_ERRNO)
		return error_msg(err, -ECANCELED, "the parser ended without a result");
	err->text[sizeof(err->text) - 1] = '\0';
	return err->code;
}

static int start_child(const struct sandbox_job *job, struct sandbox_child *child,
		       struct error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, -errno, "create pipe");

	AUTO(fd) int report_fd = ends[0];
	pid_t parent = getpid(), pid = fork();

	if (pid == 0)
		sandbox_become_child(job, parent, ends[1]);
	cleanup_fd(&ends[1]);
	if (pid < 0)
		return error_set(err, -errno, "start the parser");
	*child = (struct sandbox_child){ pid, take_fd(&report_fd) };
	return 0;
}

void sandbox_kill(struct sandbox_child *child)
{
	if (!child->pid)
		return;
	kill(child->pid, SIGKILL);
	if (poll(&(struct pollfd){ .fd = child->report_fd }, 1, STALL_MS) > 0)
		waitpid(child->pid, NULL, 0);
	close(child->report_fd);
	child->pid = 0;
}

int sandbox_finish(const struct sandbox_job *job, struct sandbox_child *child, struct error *err)
{
	if (!await_end(job, child->pid, child->report_fd)) {
		sandbox_kill(child);
		return error_msg(err, -ETIME, "the parser took more than %u ms", job->limit_ms);
	}

	int code = read_outcome(child->pid, child->report_fd, err);

	close(child->report_fd);
	child->pid = 0;
	return code;
}

int sandbox_run(const struct sandbox_job *job, struct error *err)
{
	struct sandbox_child child = {};

	return start_child(job, &child, err) < 0 ? error_code(err) :
						   sandbox_finish(job, &child, err);
}
