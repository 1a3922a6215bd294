/*
 * The sampling events that cover what was chosen. With no BPF to filter them, they go on each CPU
 * for a whole host, on a cgroup where perf can follow it, and otherwise on each thread.
 */
#pragma once

#include "capture/cgroup.h"
#include "capture/perf/perf_ring.h"
#include "capture/perf/threads.h"

struct perf_rings {
	struct perf_ring *items;
	size_t len, cap;
};

struct perf_scope;

/*
 * With @everything, that is our PID namespace. With @follow_forks, a chosen process's children are
 * in scope too. Borrows @rings and @threads.
 */
MUST_CHECK struct perf_scope *perf_scope_new(const struct perf_rings *rings,
					     struct threads *threads, bool everything,
					     bool follow_forks);
void perf_scope_free(struct perf_scope *scope); /* accepts NULL */

void perf_scope_choose_pid(struct perf_scope *scope, pid_t pid, bool is_command);
/* Borrows @dir. Call it again at times, since a cgroup can be removed and made anew. */
void perf_scope_choose_cgroup(struct perf_scope *scope, size_t nth, const struct cgroup_dir *dir);
/* The pid has been given to a new process. */
void perf_scope_forget_pid(struct perf_scope *scope, pid_t pid);

/* Opens events for every ring in place of any before, which stay on failure. */
MUST_CHECK int perf_scope_start(struct perf_scope *scope, const uint64_t periods[NR_SAMPLE_KINDS],
				struct error *err);
/*
 * Give the clocks of a whole host a new phase: see phase.h. Any other clock runs only while its
 * target does, so the wall clock means nothing to it, and these leave it alone.
 */
MUST_CHECK int perf_scope_start_standby(struct perf_scope *scope, struct error *err);
MUST_CHECK int perf_scope_take_over(struct perf_scope *scope, struct error *err);
void perf_scope_stop(struct perf_scope *scope);
/* Takes in what has come into scope with no event to say so. The threads must be up to date. */
void perf_scope_sweep(struct perf_scope *scope);
/* False for a sample that is out of scope, or that another event also takes. */
bool perf_scope_accepts(struct perf_scope *scope, const struct perf_sample *sample);
