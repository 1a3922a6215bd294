/*
 * Where samples come from: BPF programs, or perf's own copies of stacks. A source hands them to the
 * finisher. Windows, processes and the rest of the walk are the same for both.
 */
#pragma once

#include "capture/capture.h"
#include "capture/finisher.h"

/* Where samples go. The capture fills it in after making the source, ahead of any other call. */
struct sink {
	struct sideband *sideband;
	struct finisher *finisher;
	struct window *open;
	struct window *draining; /* closed, but it can still get samples; or NULL */
	struct capture *capture;
};

struct source {
	const struct source_ops *ops;
	uint64_t kernel_bytes; /* of its maps or buffers */
	/* The rest is BPF's, and zero without it. */
	struct programs *programs;
	struct tables *tables; /* NULL if the kernel is to be given none */
	struct pool *pool;
	struct interpreters *interpreters;
};

struct source_ops {
	void (*free)(struct source *source);
	void (*choose_pid)(struct source *source, pid_t pid, bool is_command);
	void (*choose_cgroup)(struct source *source, size_t nth, const struct cgroup_dir *dir);
	/* Covers the CPUs that are online, in place of what ran before, which stays on failure. */
	int (*start)(struct source *source, uint64_t period_ns, struct error *err);
	/*
	 * The two steps by which the clocks get a new phase: see phase.h. The old ones stay on
	 * failure.
	 */
	int (*start_standby)(struct source *source, uint64_t period_ns, struct error *err);
	int (*take_over)(struct source *source, struct error *err);
	void (*stop)(struct source *source);
	/* Sets what to poll, and returns the time by which read() is due in any case. */
	uint64_t (*prepare)(struct source *source, struct pollfd *fd, uint64_t now_ns);
	void (*read)(struct source *source);
	/* The sink has a new open window. */
	void (*flip)(struct source *source);
	/* Reads the rest of the draining window. False if that must wait, which @force forbids. */
	bool (*drain)(struct source *source, bool force);
	uint64_t (*counter)(const struct source *source, enum bpf_counter counter);
	const char *(*kernel_name)(struct source *source, uint64_t addr);
	/* Optional. */
	void (*expect_delay)(struct source *source);
	void (*make_room)(struct source *source);
	void (*thread_changed)(struct source *source, const struct thread_event *event);
};

/* Both borrow @options and @sink. */
MUST_CHECK int bpf_source_new(const struct capture_options *options, const struct sink *sink,
			      struct source **out, struct error *err);
MUST_CHECK int perf_source_new(const struct capture_options *options, const struct sink *sink,
			       struct source **out, struct error *err);
