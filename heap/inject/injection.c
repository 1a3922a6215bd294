#include "heap/inject/injection.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "heap/children.h"
#include "heap/inject/inject.h"
#include "heap/library/library.h"

#define ENTER_PATIENCE_NS (3 * NS_PER_SEC)
#define LEAVE_PATIENCE_NS NS_PER_SEC
#define LOCK_TRIES 300
#define LOCK_PAUSE_US 10000

struct injection {
	pid_t pid, child;
	int proc_fd;   /* every agent that uses the redirection has a shared lock on this */
	int result_fd; /* the child writes a struct error to it; -1 if there is no child */
	bool started, failed;
};

struct injection *injection_new(pid_t pid)
{
	AUTO(free) char *path = xasprintf("/proc/%d", pid);
	struct injection fresh = { .pid = pid,
				   .proc_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
				   .result_fd = -1 };

	return xmemdup(&fresh, sizeof(fresh));
}

struct injection *injection_inherit(pid_t pid)
{
	struct injection *injection = injection_new(pid);

	injection->started = true;
	flock(injection->proc_fd, LOCK_SH | LOCK_NB);
	return injection;
}

/* False once it has gone, even if another has its pid. */
static bool is_alive(const struct injection *injection)
{
	return faccessat(injection->proc_fd, "stat", F_OK, 0) == 0;
}

static int change(const struct injection *injection, const struct process *process, bool redirect,
		  struct error *err)
{
	AUTO(free) char *library = library_find();
	struct inject_request request = { injection->pid, redirect, process->space, library,
					  redirect ? ENTER_PATIENCE_NS : LEAVE_PATIENCE_NS };

	if (injection->result_fd >= 0) /* an earlier child is still at work */
		poll(&(struct pollfd){ injection->result_fd }, 1, -1);
	if (!is_alive(injection))
		return error_msg(err, -ESRCH, "it has exited");
	/* The last to leave undoes it, and one that comes meanwhile waits for that. */
	if (!redirect && flock(injection->proc_fd, LOCK_EX | LOCK_NB) < 0)
		return 0;
	for (int i = 0;
	     redirect && i < LOCK_TRIES && flock(injection->proc_fd, LOCK_SH | LOCK_NB) < 0; i++)
		usleep(LOCK_PAUSE_US);

	int code = inject_run(&request, err);

	if (!redirect)
		flock(injection->proc_fd, LOCK_UN);
	return code;
}

static int start_child(struct injection *injection, const struct process *process, bool redirect,
		       struct error *err)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, -errno, "create a pipe");

	AUTO(fd) int from_child = ends[0];
	AUTO(fd) int to_parent = ends[1];
	pid_t child = fork();

	if (child < 0)
		return error_set(err, -errno, "fork");
	if (child == 0) {
		setsid();
		signal(SIGCHLD, SIG_DFL);
		children_close_all_but(
			(int[]){ injection->proc_fd, injection->result_fd, to_parent }, 3);
		if (change(injection, process, redirect, err) == 0)
			*err = (struct error){};
		_exit(write(to_parent, err, sizeof(*err)) < 0);
	}
	cleanup_fd(&injection->result_fd);
	injection->result_fd = take_fd(&from_child);
	injection->child = child;
	return 0;
}

/* False if the child is still at work. Otherwise, @err's code is 0 if all went well. */
static bool collect(struct injection *injection, uint64_t wait_ns, struct error *err)
{
	/* Asking for no event waits for the pipe to close, which is when the child exits. */
	if (poll(&(struct pollfd){ injection->result_fd }, 1, (int)(wait_ns / NS_PER_MS)) <= 0)
		return false;
	if (read(injection->result_fd, err, sizeof(*err)) != sizeof(*err))
		error_format(err, -ECHILD, false,
			     "the process that was doing it was killed; try again");
	cleanup_fd(&injection->result_fd);
	waitpid(injection->child, NULL, 0);
	return true;
}

bool injection_run(struct injection *injection, const struct process *process)
{
	struct error err = {};

	if (injection_is_over(injection))
		return false;
	if (injection->started ? !collect(injection, 0, &err) :
				 start_child(injection, process, true, &err) == 0) {
		injection->started = true;
		return true;
	}
	injection->started = true;
	injection->failed = err.code < 0;
	if (injection->failed)
		log_error("cannot inject into pid %d: %s", injection->pid, err.text);
	return false;
}

bool injection_is_over(const struct injection *injection)
{
	return injection->started && injection->result_fd < 0;
}

bool injection_failed(const struct injection *injection)
{
	return injection->failed;
}

static void say_it_stays(const struct injection *injection, const struct error *err)
{
	if (err->code < 0 && err->code != -ESRCH)
		log_warn("pid %d still calls its allocator through the library, which is idle: %s",
			 injection->pid, err->text);
}

void injection_leave(struct injection *injection, const struct process *process)
{
	struct error err;

	if (injection->started && !injection->failed && is_alive(injection) &&
	    start_child(injection, process, false, &err) < 0)
		say_it_stays(injection, &err);
}

void injection_free(struct injection *injection, uint64_t deadline_ns)
{
	uint64_t now_ns = clock_mono_ns();
	struct error err = {};

	if (injection->result_fd >= 0 &&
	    !collect(injection, deadline_ns - MIN(deadline_ns, now_ns), &err))
		log_warn("the redirection in pid %d is still being undone", injection->pid);
	say_it_stays(injection, &err);
	cleanup_fd(&injection->result_fd);
	cleanup_fd(&injection->proc_fd);
	free(injection);
}
