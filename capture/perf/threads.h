/* Threads and their names over time, which perf's samples do not carry. */
#pragma once

#include "base/map.h"
#include "capture/sideband.h"

/* Samples are read later than events, so a name can be needed after it has been replaced. */
#define THREAD_NAMES 4

/* Why a thread has events of its own, which its children inherit. */
enum thread_scope {
	THREAD_UNCHOSEN,
	THREAD_IN_LIST, /* of a cgroup or a PID namespace, when that was last read */
	THREAD_IN_PROCESS,
	THREAD_IN_TREE,
	THREAD_LEFT, /* it has those events, but is not in scope */
};

struct thread {
	pid_t pid, tid;
	struct {
		uint64_t since_ns;
		char text[NAME_SIZE];
	} names[THREAD_NAMES]; /* latest first */
	bool name_is_stale;
	uint64_t exited_ns; /* or 0 */

	enum thread_scope scope;
	uint64_t covered_ns; /* children from this time on are sure to have its events; or 0 */
	uint64_t listed_ns;
	/* Of the events that overlap on it, the set whose samples count. */
	uint32_t event_set, foreign_samples;
};

struct threads {
	struct map by_tid;
	bool track_all; /* otherwise only those named to threads_get(), and their children */
	bool has_lost_events;
	uint32_t nr_prunes;
};

void threads_fini(struct threads *threads);
void threads_take_event(struct threads *threads, const struct thread_event *event);
/* Borrowed until the next threads_prune(). NULL if there is no room for another. */
struct thread *threads_get(struct threads *threads, pid_t pid, pid_t tid);
/* Empty if the thread went before we could learn it. Accepts NULL. */
const char *thread_name_at(struct thread *thread, uint64_t time_ns);
/* Forgets the threads that had exited by @time_ns. */
void threads_prune(struct threads *threads, uint64_t time_ns);
