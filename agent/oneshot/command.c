#include "agent/oneshot/command.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/oneshot/loader_calls.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "preload/abi.h"

#define LOADER_LIMIT_NS (3 * NS_PER_SEC)
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127

/* A library that the command's user cannot read would only make the loader complain. */
static void preload(const char *library, uint64_t sample_bytes)
{
	const char *others = getenv("LD_PRELOAD");
	AUTO(free)
	char *list = others && *others ? xasprintf("%s:%s", library, others) : xstrdup(library);
	/* AddressSanitizer refuses to start behind another library, though it works there. */
	AUTO(free)
	char *asan = xasprintf("verify_asan_link_order=0:%s", getenv("ASAN_OPTIONS") ?: "");
	AUTO(free) char *rate = xasprintf("%" PRIu64, sample_bytes);

	if (access(library, R_OK) < 0 || strpbrk(library, ": "))
		return;
	setenv("LD_PRELOAD", list, 1);
	setenv("ASAN_OPTIONS", asan, 1);
	setenv(LIBRARY_RATE_VARIABLE, rate, 1);
}

static __attribute__((noreturn)) void run_child(int channel, const struct command_options *options)
{
	char go;

	if (read(channel, &go, 1) != 1)
		_exit(STATUS_CANNOT_RUN);

	int code = options->as ? invoker_become(options->as) : 0;

	if (code == 0 && options->stdout_to_stderr && dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		code = -errno;
	if (options->heap_library)
		preload(options->heap_library, options->heap_sample_bytes);
	if (code == 0) {
		execvp(options->argv[0], options->argv);
		code = -errno;
	}
	send(channel, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(code == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

int command_fork(struct command *command, const struct command_options *options, struct error *err)
{
	const char *name = options->argv[0];
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(err, -errno, "create a socket pair");

	AUTO(fd) int ours = ends[0];
	AUTO(fd) int theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_set(err, -errno, "start %s", name);
	if (pid == 0) {
		close(ours);
		run_child(theirs, options);
	}
	/* If our own parent ignores SIGCHLD, the command's status would be thrown away. */
	signal(SIGCHLD, SIG_DFL);
	*command = (struct command){ .name = name, .pid = pid, .channel = take_fd(&ours) };
	return 0;
}

/* The status of a stop, or -1 for none or for an exit, which is recorded. */
static int wait_for(struct command *command, int flags)
{
	int status;

	if (command->exited || waitpid(command->pid, &status, flags) != command->pid)
		return -1;
	if (WIFSTOPPED(status))
		return status;
	command->exited = true;
	command->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	return -1;
}

/* The signal that a ptrace stop keeps from the child, or 0. */
static long signal_in(int stop)
{
	return stop >> 16 || WSTOPSIG(stop) == (SIGTRAP | 0x80) ? 0 : WSTOPSIG(stop);
}

/* What a dynamic loader does until it has mapped every library. */
static bool is_loading(uint64_t call, uint64_t first_arg)
{
	static const long calls[] = {
		SYS_brk,	SYS_mmap,      SYS_munmap,     SYS_mprotect,  SYS_openat,
		SYS_read,	SYS_pread64,   SYS_close,      SYS_fstat,     SYS_statx,
		SYS_newfstatat, SYS_lseek,     SYS_readlinkat, SYS_getcwd,    SYS_uname,
		SYS_fcntl,	SYS_faccessat, SYS_execve,     SYS_getrandom,
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (call == (uint64_t)calls[i])
			return true;
	return loader_calls_include(call, first_arg);
}

/* -1 if it has exited, or has taken too long and been left to run. SIGCHLD must be blocked. */
static int wait_for_stop(struct command *command, uint64_t limit_ns)
{
	sigset_t child;
	int status;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	while ((status = wait_for(command, WNOHANG)) < 0 && !command->exited) {
		uint64_t now_ns = clock_mono_ns();
		struct timespec left = timespec_from_ns(limit_ns - MIN(limit_ns, now_ns));

		if (sigtimedwait(&child, NULL, &left) < 0 && errno == EAGAIN)
			break;
	}
	return status;
}

/* Runs the traced child to its exec, and on to the first system call that is not the loader's. */
static void run_through_loader(struct command *command)
{
	uint64_t limit_ns = clock_mono_ns() + LOADER_LIMIT_NS;
	bool has_execed = false;

	for (int status; (status = wait_for_stop(command, limit_ns)) >= 0;) {
		struct __ptrace_syscall_info info = {};

		if (status >> 16 == PTRACE_EVENT_EXEC)
			has_execed = true;
		else if (WSTOPSIG(status) == (SIGTRAP | 0x80))
			ptrace(PTRACE_GET_SYSCALL_INFO, command->pid, sizeof(info), &info);

		command->held = info.op == PTRACE_SYSCALL_INFO_ENTRY &&
				!is_loading(info.entry.nr, info.entry.args[0]);
		if (command->held)
			return;
		ptrace(has_execed ? PTRACE_SYSCALL : PTRACE_CONT, command->pid, 0,
		       signal_in(status));
	}
}

static int exec_failed(struct command *command, int code, struct error *err)
{
	wait_for(command, 0);
	(void)error_set(err, code, "cannot start %s", command->name);
	if (code == -ENOENT)
		return error_remedy(
			err, strchr(command->name, '/') ?
				     "check the path, and any #! line in it" :
				     "check the name, or give its full path (sudo resets PATH)");
	return error_remedy(err, "check that it is a program that %s may run",
			    invoker_find().via_sudo ? "you (or, with --as-root, root)" : "you");
}

int command_exec(struct command *command, bool hold, struct error *err)
{
	AUTO(fd) int channel = take_fd(&command->channel);
	int code = 0;

	if (hold &&
	    ptrace(PTRACE_SEIZE, command->pid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) < 0) {
		log_warn(
			"cannot hold %s until its probes are on (%s); its first allocations will be missed",
			command->name, strerror(errno));
		hold = false;
	}
	send(channel, "", 1, MSG_NOSIGNAL);
	if (hold)
		run_through_loader(command);
	/* A successful exec closes the other end. */
	if (read(channel, &code, sizeof(code)) == sizeof(code))
		return exec_failed(command, code, err);
	return 0;
}

void command_release(struct command *command)
{
	if (command->held)
		ptrace(PTRACE_DETACH, command->pid, 0, 0);
	command->held = false;
}

bool command_reap(struct command *command)
{
	int stop = wait_for(command, WNOHANG);

	/* It was still traced, because its loader took too long. */
	if (stop >= 0)
		ptrace(PTRACE_DETACH, command->pid, 0, signal_in(stop));
	return command->exited;
}

void command_fini(struct command *command)
{
	if (!command->pid || command->channel < 0)
		return;
	shutdown(command->channel, SHUT_RDWR);
	cleanup_fd(&command->channel);
	wait_for(command, 0);
}
