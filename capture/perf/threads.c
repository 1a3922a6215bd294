#include "capture/perf/threads.h"

#include <fcntl.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define MAX_THREADS (1 << 18)
/* A thread that runs exec takes its leader's id, and no event tells that its own is gone. */
#define PRUNES_PER_CHECK 60

void threads_fini(struct threads *threads)
{
	map_for_each(slot, &threads->by_tid)
		free(slot->ptr);
	map_fini(&threads->by_tid);
}

struct thread *threads_get(struct threads *threads, pid_t pid, pid_t tid)
{
	struct thread *thread = map_get(&threads->by_tid, tid);

	if (thread || threads->by_tid.len >= MAX_THREADS)
		return thread;
	thread = xmalloc(sizeof(*thread));
	*thread = (struct thread){ .pid = pid, .tid = tid, .name_is_stale = true };
	map_put(&threads->by_tid, tid, thread);
	return thread;
}

static void add_name(struct thread *thread, const char *name, uint64_t since_ns)
{
	memmove(thread->names + 1, thread->names, sizeof(thread->names) - sizeof(thread->names[0]));
	memset(thread->names, 0, sizeof(thread->names[0]));
	memcpy(thread->names[0].text, name, strnlen(name, NAME_SIZE - 1));
	thread->names[0].since_ns = since_ns;
	thread->name_is_stale = false;
}

static void read_name(struct thread *thread)
{
	AUTO(free) char *path = xasprintf("/proc/%d/task/%d/comm", thread->pid, thread->tid);
	AUTO(bytes) struct bytes text = {};
	struct error err;

	thread->name_is_stale = false;
	if (file_read(AT_FDCWD, path, 4096, &text, &err) < 0 || !text.len)
		return;

	char *name = (char *)text.items;

	name[text.len - 1] = '\0';
	/* /proc adds the queue that a worker last served. */
	if (text_starts_with(name, "kworker/"))
		name[strcspn(name, "+-")] = '\0';
	add_name(thread, name, thread->names[0].since_ns);
}

const char *thread_name_at(struct thread *thread, uint64_t time_ns)
{
	size_t nth = 0;

	if (!thread)
		return "";
	if (thread->name_is_stale)
		read_name(thread);
	while (nth + 1 < THREAD_NAMES && thread->names[nth].since_ns > time_ns &&
	       thread->names[nth + 1].text[0])
		nth++;
	return thread->names[nth].text;
}

static struct thread *subject(struct threads *threads, pid_t pid, pid_t tid)
{
	if (tid <= 0)
		return NULL;
	return threads->track_all ? threads_get(threads, pid, tid) : map_get(&threads->by_tid, tid);
}

static void take_fork(struct threads *threads, const struct thread_event *event)
{
	struct thread *parent = subject(threads, event->parent_pid, event->parent_tid);
	struct thread *child = parent ? threads_get(threads, event->pid, event->tid) :
					map_get(&threads->by_tid, event->tid);
	char name[NAME_SIZE] = "";

	if (!child)
		return;
	if (parent)
		memcpy(name, thread_name_at(parent, event->time_ns), NAME_SIZE);
	add_name(child, name, event->time_ns);
	child->name_is_stale = !name[0];
	child->pid = event->pid;
	child->exited_ns = child->covered_ns = child->event_set = 0;
	child->listed_ns = event->time_ns;
	child->scope = parent ? parent->scope : THREAD_UNCHOSEN;
	if (child->scope == THREAD_IN_PROCESS && event->pid != event->parent_pid)
		child->scope = THREAD_UNCHOSEN;
	else if (parent && parent->covered_ns && parent->covered_ns <= event->time_ns)
		child->covered_ns = event->time_ns;
}

void threads_take_event(struct threads *threads, const struct thread_event *event)
{
	struct thread *thread;

	if (event->type == THREAD_EVENTS_LOST) {
		threads->has_lost_events = true;
		map_for_each(slot, &threads->by_tid)
			((struct thread *)slot->ptr)->name_is_stale = true;
	} else if (event->type == THREAD_FORKED && event->tid > 0) {
		take_fork(threads, event);
	} else if (event->type == THREAD_NAMED &&
		   (thread = subject(threads, event->pid, event->tid))) {
		add_name(thread, event->name, event->time_ns);
		thread->exited_ns = 0;
	} else if (event->type == THREAD_EXITED &&
		   (thread = map_get(&threads->by_tid, event->tid))) {
		thread->exited_ns = event->time_ns;
	}
}

struct pruning {
	uint64_t time_ns;
	bool check;
};

static bool keep_thread(struct map_slot *slot, void *ctx)
{
	const struct pruning *pruning = ctx;
	struct thread *thread = slot->ptr;

	if (thread->exited_ns && thread->exited_ns < pruning->time_ns) {
		free(thread);
		return false;
	}
	if (pruning->check && !thread->exited_ns && kill(thread->tid, 0) < 0 && errno == ESRCH)
		thread->exited_ns = pruning->time_ns;
	return true;
}

void threads_prune(struct threads *threads, uint64_t time_ns)
{
	bool check = ++threads->nr_prunes % PRUNES_PER_CHECK == 0 || threads->has_lost_events;

	threads->has_lost_events = false;
	map_filter(&threads->by_tid, keep_thread, &(struct pruning){ time_ns, check });
}
