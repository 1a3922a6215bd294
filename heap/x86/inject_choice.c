#include "heap/x86/inject_choice.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "heap/x86/inject_stack.h"

#define FIRST_PAUSE_US 200
#define LAST_PAUSE_US 10000

/* What it costs a thread to be stopped, least first. */
enum cost {
	COST_NONE,    /* the kernel resumes its wait */
	COST_DELAY,   /* it is running */
	COST_TIMEOUT, /* its timeout starts again */
	COST_HARM,    /* its call could return with part of the work done */
};

struct candidate {
	pid_t tid;
	enum cost cost;
};

struct candidates {
	struct candidate *items;
	size_t len, cap;
};

static void cleanup_candidates(struct candidates *candidates)
{
	vec_fini(candidates);
}

static enum cost cost_of_stopping(const struct inject_process *process, pid_t tid)
{
	AUTO(free) char *text = inject_process_thread_file(process, tid, "syscall");
	char *at = text;
	uint64_t args[4];

	/* "running", "-1 ..." outside any call, or the call's number and arguments. */
	if (!text || *text == 'r' || *text == '-')
		return COST_DELAY;

	long number = strtol(at, &at, 10);

	for (size_t i = 0; i < ARRAY_SIZE(args); i++)
		args[i] = strtoull(at, &at, 16);
	switch (number) {
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_futex:
	case SYS_poll:
	case SYS_ppoll:
	case SYS_select:
	case SYS_pselect6:
	case SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_read:
	case SYS_readv:
	case SYS_accept:
	case SYS_accept4:
		return COST_NONE;
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
		return (int)args[3] < 0 ? COST_NONE : COST_TIMEOUT;
	case SYS_epoll_pwait2:
	case SYS_rt_sigtimedwait:
		return COST_TIMEOUT;
	case SYS_recvfrom:
		return args[3] & MSG_WAITALL ? COST_HARM : COST_TIMEOUT;
	case SYS_recvmsg:
		return args[2] & MSG_WAITALL ? COST_HARM : COST_TIMEOUT;
	default:
		return COST_HARM;
	}
}

static int by_cost(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return a->cost != b->cost ? COMPARE(a->cost, b->cost) : COMPARE(a->tid, b->tid);
}

/* Every thread will run the library, so what forbids one of them forbids all. */
static int list_threads(const struct inject_process *process, struct candidates *out,
			struct error *err)
{
	AUTO(free) char *path = xasprintf("/proc/%d/task", process->pid);
	AUTO(dir) DIR *tasks = opendir(path);

	for (struct dirent *entry; tasks && (entry = readdir(tasks));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		int code = tid ? inject_process_check_thread(process, tid, err) : -ESRCH;

		if (code == 0)
			vec_push(out, (struct candidate){ tid, cost_of_stopping(process, tid) });
		else if (code != -ESRCH)
			return code;
	}
	vec_sort(out, by_cost);
	return out->len ? 0 : error_msg(err, -ESRCH, "it has exited");
}

/* -EAGAIN comes with words that follow "the thread". */
static int try_thread(struct inject_process *process, pid_t tid, struct inject_thread *thread,
		      struct error *err)
{
	int code = inject_thread_stop(thread, process, tid, err);
	uint8_t byte;

	if (code == -EPERM && inject_process_check_thread(process, tid, &(struct error){}) == 0)
		return error_remedy(
			err, "this needs CAP_SYS_PTRACE, and kernel.yama.ptrace_scope below 3");
	if (code == -ESRCH || code == -EPERM)
		return error_msg(err, -EAGAIN, "was exiting");
	if (code < 0)
		return code;
	/* The descriptor is of the memory that we examined, which an exec would have emptied. */
	if (!inject_process_read(process, process->libc.sigreturn, &byte, 1))
		return error_msg(err, -ESRCH, "it has started another program; try again");

	const char *objection = inject_stack_objection(thread);

	if (objection)
		return error_msg(err, -EAGAIN, "%s", objection);
	return inject_process_check_thread(process, tid, err);
}

int inject_choice_stop_thread(struct inject_process *process, uint64_t deadline_ns,
			      struct inject_thread *thread, struct error *err)
{
	for (unsigned int pause_us = FIRST_PAUSE_US;; pause_us = MIN(2 * pause_us, LAST_PAUSE_US)) {
		AUTO(candidates) struct candidates threads = {};

		if (list_threads(process, &threads, err) < 0)
			return error_code(err);
		error_format(err, -EAGAIN, false,
			     "was in a system call that a stop could cut short");
		vec_for_each(it, &threads) {
			/* The list is stale by now. */
			if (cost_of_stopping(process, it->tid) == COST_HARM)
				continue;

			int code = try_thread(process, it->tid, thread, err);

			if (code != -EAGAIN)
				return code;
			cleanup_inject_thread(thread);
			if (clock_mono_ns() >= deadline_ns)
				break;
		}
		if (clock_mono_ns() >= deadline_ns)
			break;
		usleep(pause_us);
		inject_process_refresh(process);
	}

	struct error last = *err;

	return error_msg(err, -EAGAIN,
			 "no thread came to a safe place, and the last one tried %s; "
			 "try again, or choose another --heap-mode",
			 last.text);
}
