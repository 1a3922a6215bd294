#include "capture/perf/perf_scope.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "capture/perf_event.h"
#include "process/procfs.h"

#define MAX_EVENTS 65536
#define SWEEPS_PER_TIDYING 16
#define HOST_PID_NS_INO 0xeffffffc /* PROC_PID_INIT_INO */
/* A clone that was under way when its thread got events does not pass them on. */
#define CLONE_NS (10 * NS_PER_MS)
/* After this many samples by other sets alone, a thread's own set no longer covers it. */
#define MAX_FOREIGN_SAMPLES 16

struct event {
	int fd;
	int standby_fd; /* a clock that is to take its place, and has no ring yet; or -1 */
	size_t ring;
	uint64_t id;
	uint32_t set;	/* the same for one target's events on all rings */
	pid_t only_pid; /* or 0. Before Linux 5.13, child processes inherit as threads do. */
	bool on_thread;
};

struct events {
	struct map by_id;
	uint64_t periods[NR_SAMPLE_KINDS];
};

struct chosen_cgroup {
	const struct cgroup_dir *dir;
	uint64_t id;
	bool by_threads; /* perf cannot follow it */
};

struct perf_scope {
	const struct perf_rings *rings;
	struct threads *threads;
	bool whole_host, whole_namespace;
	pid_t command_pid; /* until it has events */
	VEC(pid_t) pids;
	enum thread_scope pid_scope; /* of the threads of those, and of the command */
	struct chosen_cgroup cgroups[MAX_SCOPE_CGROUPS];
	struct events events;
	uint32_t last_set, nr_sweeps;
	uint64_t swept_ns;
	bool running, needs_restart, lacks_inherit_thread;
};

/* What one set of events is opened on. */
struct target {
	pid_t tid_or_fd;
	unsigned long flags;
	const struct thread *thread;
};

struct perf_scope *perf_scope_new(const struct perf_rings *rings, struct threads *threads,
				  bool everything, bool follow_forks)
{
	struct perf_scope *scope = xmalloc(sizeof(*scope));
	struct stat ns;
	bool is_nested = stat("/proc/self/ns/pid", &ns) == 0 && ns.st_ino != HOST_PID_NS_INO;

	*scope =
		(struct perf_scope){ .rings = rings,
				     .threads = threads,
				     .pid_scope = follow_forks ? THREAD_IN_TREE : THREAD_IN_PROCESS,
				     .whole_host = everything && !is_nested,
				     .whole_namespace = everything && is_nested };
	return scope;
}

static void event_free(struct event *event)
{
	/* A child that has not run exec yet would keep a closed event alive. */
	ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
	close(event->fd);
	cleanup_fd(&event->standby_fd);
	free(event);
}

static void events_fini(struct events *events)
{
	map_for_each(slot, &events->by_id)
		event_free(slot->ptr);
	map_fini(&events->by_id);
}

void perf_scope_stop(struct perf_scope *scope)
{
	scope->running = false;
	map_for_each(slot, &scope->events.by_id)
		ioctl(((struct event *)slot->ptr)->fd, PERF_EVENT_IOC_DISABLE, 0);
}

void perf_scope_free(struct perf_scope *scope)
{
	if (!scope)
		return;
	events_fini(&scope->events);
	vec_fini(&scope->pids);
	free(scope);
}

void perf_scope_choose_pid(struct perf_scope *scope, pid_t pid, bool is_command)
{
	struct thread *thread = threads_get(scope->threads, pid, pid);

	if (is_command && thread) {
		thread->scope = scope->pid_scope;
		scope->command_pid = pid;
	} else {
		vec_push(&scope->pids, pid);
	}
}

void perf_scope_forget_pid(struct perf_scope *scope, pid_t pid)
{
	vec_for_each(chosen, &scope->pids)
		if (*chosen == pid)
			*chosen = 0;
}

void perf_scope_choose_cgroup(struct perf_scope *scope, size_t nth, const struct cgroup_dir *dir)
{
	struct chosen_cgroup *cgroup = &scope->cgroups[nth];
	struct stat st;

	cgroup->dir = dir;
	if (stat(dir->path, &st) == 0 && st.st_ino != cgroup->id) {
		cgroup->id = st.st_ino;
		scope->needs_restart = true;
	}
}

/* Whether @pid is still the copy of us that we forked. A command that was held no longer is. */
static bool awaits_exec(pid_t pid)
{
	AUTO(free) char *path = xasprintf("/proc/%d/exe", pid);
	struct stat own, its;

	return stat("/proc/self/exe", &own) == 0 && stat(path, &its) == 0 &&
	       own.st_dev == its.st_dev && own.st_ino == its.st_ino;
}

static int open_event(struct perf_scope *scope, const struct perf_ring *ring,
		      const struct target *target)
{
	struct perf_event_attr attr = perf_ring_attr(ring->kind, scope->events.periods[ring->kind]);
	const struct thread *thread = target->thread;

	attr.inherit = thread != NULL;
	attr.inherit_thread =
		thread && thread->scope == THREAD_IN_PROCESS && !scope->lacks_inherit_thread;
	attr.disabled = attr.enable_on_exec =
		thread && thread->tid == scope->command_pid && awaits_exec(thread->tid);

	int fd = perf_open_with(&attr, target->tid_or_fd, ring->cpu, target->flags);

	if (fd != -EINVAL || !attr.inherit_thread)
		return fd;
	scope->lacks_inherit_thread = true;
	attr.inherit_thread = false;
	return perf_open_with(&attr, target->tid_or_fd, ring->cpu, target->flags);
}

static int connect_to_ring(int fd, const struct perf_ring *ring, uint64_t *id, struct error *err)
{
	if (ioctl(fd, PERF_EVENT_IOC_ID, id) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
		return error_set(err, -errno, "start sampling on CPU %d", ring->cpu);
	return 0;
}

static int add_set(struct perf_scope *scope, const struct target *target, struct error *err)
{
	const struct thread *thread = target->thread;
	struct event event = { .standby_fd = -1,
			       .set = ++scope->last_set,
			       .on_thread = thread != NULL };

	if (thread && thread->scope == THREAD_IN_PROCESS)
		event.only_pid = thread->pid;
	if (scope->events.by_id.len + scope->rings->len > MAX_EVENTS)
		return error_msg(err, -E2BIG,
				 "without BPF, each thread takes an event on each CPU, and these "
				 "need over %d; choose them by a cgroup, or profile the whole host",
				 MAX_EVENTS);
	vec_for_each(ring, scope->rings) {
		AUTO(fd) int fd = open_event(scope, ring, target);

		if (fd == -ENODEV || fd == -ESRCH) /* the CPU is offline, or the thread has gone */
			continue;
		if (fd < 0)
			return perf_open_failed(fd, ring->cpu, err);
		if (connect_to_ring(fd, ring, &event.id, err) < 0)
			return error_code(err);
		event.ring = (size_t)(ring - scope->rings->items);
		event.fd = take_fd(&fd);
		map_put(&scope->events.by_id, event.id, xmemdup(&event, sizeof(event)));
	}
	return 0;
}

/* perf follows the cgroups of the one hierarchy that has its controller. */
static int add_cgroup(struct perf_scope *scope, struct chosen_cgroup *cgroup, struct error *err)
{
	AUTO(fd) int fd = open(cgroup->dir->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || add_set(scope, &(struct target){ fd, PERF_FLAG_PID_CGROUP }, err) == 0)
		return 0;
	cgroup->by_threads = err->code == -ENOENT || err->code == -EBADF || err->code == -EINVAL;
	return cgroup->by_threads ? 0 : error_code(err);
}

static void list_threads(struct perf_scope *scope, pid_t pid, enum thread_scope why)
{
	AUTO(free) char *path = xasprintf("/proc/%d/task", pid);
	AUTO(dir) DIR *tasks = opendir(path);

	for (struct dirent *entry; tasks && (entry = readdir(tasks));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct thread *thread = tid > 0 ? threads_get(scope->threads, pid, tid) : NULL;

		if (!thread)
			continue;
		thread->listed_ns = scope->swept_ns;
		if (thread->scope == THREAD_UNCHOSEN || thread->scope == THREAD_LEFT)
			thread->scope = why;
	}
}

static void list_process(void *scope, pid_t pid)
{
	list_threads(scope, pid, THREAD_IN_LIST);
}

static int cover_threads(struct perf_scope *scope, struct error *err)
{
	scope->swept_ns = clock_mono_ns();
	if (scope->whole_namespace)
		procfs_for_each_pid(list_process, scope);
	for (size_t i = 0; i < MAX_SCOPE_CGROUPS; i++)
		if (scope->cgroups[i].by_threads)
			cgroup_for_each_pid(scope->cgroups[i].dir->path, list_process, scope);
	vec_for_each(pid, &scope->pids)
		if (*pid)
			list_threads(scope, *pid, scope->pid_scope);
	map_for_each(slot, &scope->threads->by_tid) {
		struct thread *thread = slot->ptr;

		if (thread->scope == THREAD_IN_LIST && thread->listed_ns < scope->swept_ns &&
		    !thread->exited_ns && procfs_status_field(thread->tid, "VmSize") >= 0)
			thread->scope = THREAD_LEFT;
		if (thread->scope == THREAD_UNCHOSEN || thread->scope == THREAD_LEFT ||
		    thread->covered_ns || thread->exited_ns)
			continue;
		thread_name_at(thread, 0); /* while it is there to be read */
		if (add_set(scope, &(struct target){ thread->tid, 0, thread }, err) < 0)
			return error_code(err);
		thread->covered_ns =
			clock_mono_ns() + (thread->tid == scope->command_pid ? 0 : CLONE_NS);
	}
	scope->command_pid = 0;
	return 0;
}

static int cover_all(struct perf_scope *scope, struct error *err)
{
	map_for_each(slot, &scope->threads->by_tid) {
		struct thread *thread = slot->ptr;

		thread->covered_ns = thread->event_set = 0;
	}
	if (scope->whole_host)
		return add_set(scope, &(struct target){ -1 }, err);
	for (size_t i = 0; i < MAX_SCOPE_CGROUPS; i++)
		if (scope->cgroups[i].dir && add_cgroup(scope, &scope->cgroups[i], err) < 0)
			return error_code(err);
	return cover_threads(scope, err);
}

int perf_scope_start(struct perf_scope *scope, const uint64_t periods[NR_SAMPLE_KINDS],
		     struct error *err)
{
	struct events old = scope->events, fresh = {};

	memcpy(fresh.periods, periods, sizeof(fresh.periods));
	scope->events = fresh;
	scope->needs_restart = false;
	if (cover_all(scope, err) < 0) {
		events_fini(&scope->events);
		scope->events = old;
		return error_code(err);
	}
	events_fini(&old);
	scope->running = true;
	return 0;
}

int perf_scope_start_standby(struct perf_scope *scope, struct error *err)
{
	if (!scope->whole_host)
		return 0;
	map_for_each(slot, &scope->events.by_id) {
		struct event *event = slot->ptr;
		const struct perf_ring *ring = &scope->rings->items[event->ring];

		if (ring->kind != SAMPLE_CPU)
			continue;
		cleanup_fd(&event->standby_fd);
		event->standby_fd = open_event(scope, ring, &(struct target){ -1 });
		if (event->standby_fd < 0 && event->standby_fd != -ENODEV)
			return perf_open_failed(event->standby_fd, ring->cpu, err);
	}
	return 0;
}

int perf_scope_take_over(struct perf_scope *scope, struct error *err)
{
	struct map by_id = {};
	int code = 0;

	if (!scope->whole_host)
		return 0;
	map_for_each(slot, &scope->events.by_id) {
		struct event *event = slot->ptr;
		AUTO(fd) int fd = take_fd(&event->standby_fd);
		uint64_t id;

		if (fd >= 0 && !code)
			code = connect_to_ring(fd, &scope->rings->items[event->ring], &id, err);
		if (fd >= 0 && !code) {
			ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
			close(event->fd);
			event->fd = take_fd(&fd);
			event->id = id;
		}
		map_put(&by_id, event->id, event);
	}
	map_fini(&scope->events.by_id);
	scope->events.by_id = by_id;
	return code;
}

/* An event hangs up once its thread, and all that inherited from it, have exited. */
static bool keep_event(struct map_slot *slot, void *unused)
{
	struct event *event = slot->ptr;
	struct pollfd state = { event->fd };

	if (!event->on_thread || poll(&state, 1, 0) <= 0 || !(state.revents & POLLHUP))
		return true;
	event_free(event);
	return false;
}

void perf_scope_sweep(struct perf_scope *scope)
{
	struct error err;

	if (!scope->running || scope->whole_host)
		return;
	if (++scope->nr_sweeps % SWEEPS_PER_TIDYING == 0)
		map_filter(&scope->events.by_id, keep_event, NULL);
	if ((scope->needs_restart ? perf_scope_start(scope, scope->events.periods, &err) :
				    cover_threads(scope, &err)) < 0)
		log_warn("some threads are not sampled: %s", err.text);
}

bool perf_scope_accepts(struct perf_scope *scope, const struct perf_sample *sample)
{
	const struct event *event = map_get(&scope->events.by_id, sample->event_id);

	if ((pid_t)sample->pid <= 0 ||
	    (event && event->only_pid && event->only_pid != (pid_t)sample->pid))
		return false;

	struct thread *thread = threads_get(scope->threads, (pid_t)sample->pid, (pid_t)sample->tid);

	if (!thread)
		return true;
	/*
	 * The last samples of an event can be read after it has been closed, a child's among them.
	 */
	if (!event)
		return thread->scope != THREAD_LEFT &&
		       !(scope->lacks_inherit_thread && thread->scope == THREAD_UNCHOSEN);
	if (thread->scope == THREAD_LEFT && event->on_thread)
		return false;
	if (thread->event_set && thread->event_set != event->set &&
	    ++thread->foreign_samples < MAX_FOREIGN_SAMPLES)
		return false;
	thread->event_set = event->set;
	thread->foreign_samples = 0;
	return true;
}
