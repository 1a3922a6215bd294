#include "heap/inject/choice.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "heap/inject/filters.h"
#include "heap/inject/stack.h"

#define FIRST_PAUSE_US 200
#define LAST_PAUSE_US 10000

struct candidate {
	pid_t tid;
	enum inject_cost cost;
};

struct candidates {
	struct candidate *items;
	size_t len, cap;
};

static void cleanup_candidates(struct candidates *candidates)
{
	vec_fini(candidates);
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

		if (code == -ESRCH)
			continue;
		if (code < 0)
			return code;

		struct inject_syscall call = inject_syscall_of(process, tid);

		vec_push(out, (struct candidate){ tid, inject_syscall_cost(&call) });
	}
	vec_sort(out, by_cost);
	return out->len ? 0 : error_msg(err, -ESRCH, "it has exited");
}

/* Only the borrowed thread makes system calls for us, and only a stopped one shows its filters. */
static int check_filters(struct inject_thread *thread, struct error *err)
{
	bool may_restart = true;
	int code = procfs_status_field(thread->tid, "Seccomp") > 0 ?
			   inject_filters_check(thread->tid, &may_restart, err) :
			   0;

	if (!may_restart)
		inject_thread_avoid_restart(thread);
	return code;
}

/* -EAGAIN comes with words that follow "the thread". */
static int try_thread(struct inject_process *process, pid_t tid, const struct inject_syscall *call,
		      struct inject_thread *thread, struct error *err)
{
	int code = inject_thread_stop(thread, process, tid, call, err);
	uint8_t byte;

	if (code == -EPERM && inject_process_check_thread(process, tid, &(struct error){}) == 0)
		return error_remedy(
			err, "this needs CAP_SYS_PTRACE, and kernel.yama.ptrace_scope below 3");
	if (code == -ESRCH || code == -EPERM)
		return error_msg(err, -EAGAIN, "was exiting");
	if (thread->stopped && check_filters(thread, err) < 0)
		return error_code(err);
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
			struct inject_syscall call = inject_syscall_of(process, it->tid);

			if (inject_syscall_cost(&call) == INJECT_COST_HARM)
				continue;

			int code = try_thread(process, it->tid, &call, thread, err);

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
