/*
 * Samples, from the kernel to closed windows. Nothing here blocks: the loop polls the descriptors
 * that capture_prepare() gives, and then calls capture_run().
 */
#pragma once

#include <poll.h>

#include "capture/bpf/programs.h"
#include "capture/cgroup.h"
#include "capture/window.h"

#define CAPTURE_NR_FDS 2

struct capture_options {
	struct programs_options programs;
	uint64_t period_ns; /* between CPU samples */
	uint64_t fault_period;
	bool without_bpf;  /* even where it would work */
	bool trust_kernel; /* use BPF even where the kernel's version says that it can freeze */
	bool fine_thread_clocks; /* without BPF, pay more to see the short children of a process */
	bool copy_only;		 /* give the kernel no tables */
	bool program_labels;	 /* read those that programs give their threads */
	uint64_t patience_ns;	 /* how long a window waits for a process to be read */
	uint64_t event_pause_ns; /* the least time between two wake-ups for process events */
	bool lazy_events;	 /* instead, they wait for a sample, a filling buffer or a tick */
	size_t max_held_bytes;
	struct objfiles *files;
	struct workers *workers;
	/* Optional. */
	void (*process_changed)(void *ctx, struct process *process, enum process_change change);
	void (*process_sampled)(void *ctx, struct process *process); /* for the first time */
	enum admission (*admit)(void *ctx, struct process *process,
				const struct trace_head *sample);
	void (*cgroup_seen)(void *ctx, uint64_t id, const char *path); /* once a window, or more */
	void (*rows_made)(void *ctx, const struct window *window);
	void (*notice)(void *ctx, const struct notice_record *notice);
	void *ctx;
};

/*
 * Work that a closed window waits for. The window is handed over when the count of all such work is
 * zero. Work that has outlasted its patience no longer counts.
 */
struct window_work {
	size_t (*count)(void *ctx, struct window *window);
	void *ctx;
	uint64_t patience_ns;
	bool needs_rows; /* it starts once the rest is done and the window has its rows */
};

struct capture_stats {
	uint64_t event_overflows, processes, table_loads, table_evictions, live_blocks;
	uint64_t kernel_bytes, mappings_dropped;
};

struct capture;

/*
 * Loads the programs, or says why perf's copies take their place, and starts following processes.
 */
MUST_CHECK int capture_new(const struct capture_options *options, struct capture **out,
			   struct error *err);
void capture_free(struct capture *capture); /* accepts NULL */

/* NULL without BPF, and so without uprobes. */
struct programs *capture_programs(struct capture *capture);
struct processes *capture_processes(struct capture *capture);
/*
 * Brings a process into scope, and with follow_forks its future children. A command is sampled from
 * its exec on.
 */
void capture_choose_pid(struct capture *capture, pid_t pid, bool is_command);
/* Borrows @dir. Call it again at times, since a cgroup can be removed and made anew. */
void capture_choose_cgroup(struct capture *capture, size_t nth, const struct cgroup_dir *dir);
/* Loads a file's rows ahead of need, if there is room. */
void capture_prefetch(struct capture *capture, const struct mapping *mapping);
/* Has the kernel drop the samples under @key from now on, if it can; see exclusions.h. */
void capture_exclude(struct capture *capture, uint64_t key);
void capture_clear_exclusions(struct capture *capture);
/* Whether processes of one name and cgroup may share a total, and so the first one's admission. */
void capture_set_sharing(struct capture *capture, bool may_share);
/* Takes in the process events up to the present. */
void capture_catch_up(struct capture *capture);

MUST_CHECK int capture_start_sampling(struct capture *capture, struct error *err);
/* Takes up what programs_load_late() has loaded. */
MUST_CHECK int capture_renew_programs(struct capture *capture, struct error *err);
void capture_stop_sampling(struct capture *capture);
/* Call it just after a window closes, since each has one period. On failure, nothing changes. */
MUST_CHECK int capture_set_period(struct capture *capture, uint64_t period_ns, struct error *err);

/* Fills in what to poll, and returns the time by which capture_run() is due in any case. */
uint64_t capture_prepare(struct capture *capture, struct pollfd fds[CAPTURE_NR_FDS],
			 uint64_t now_ns);
/* @unblocked: an index or a worker's result has arrived. */
void capture_run(struct capture *capture, const struct pollfd fds[CAPTURE_NR_FDS], bool unblocked);

/* The caller has slow work to do before its next capture_run(), which must not cost samples. */
void capture_expect_delay(struct capture *capture);

void capture_add_work(struct capture *capture, struct window_work work);
/* Ends the open window now and opens the next. */
void capture_close_window(struct capture *capture);
/* Closed windows are handed over by @deadline_ns, named or not. */
void capture_hurry(struct capture *capture, uint64_t deadline_ns);
/* The oldest closed window if it is complete, else NULL. The caller frees it. */
MUST_CHECK struct window *capture_take_window(struct capture *capture);
bool capture_has_closed_windows(const struct capture *capture);
/* Whether the window that closed last has yet to be read out of the kernel. */
bool capture_is_draining(const struct capture *capture);

/* "function" or "function [module]", valid until the next call; NULL if it has no name. */
const char *capture_kernel_name(struct capture *capture, uint64_t addr);
/* Since the start. */
uint64_t capture_counter(const struct capture *capture, enum bpf_counter counter);
struct capture_stats capture_get_stats(const struct capture *capture);
