/*
 * Which processes' heaps are profiled, and from which source: the sampling library where a process
 * has it, and otherwise, if asked, uprobes on its allocator. Go's own records are read as well.
 * Nothing here blocks.
 */
#pragma once

#include "capture/capture.h"
#include "heap/uprobe/governor.h"

struct heap_options {
	bool use_library, use_uprobes;
	bool inject; /* load the library into the targets that are named by pid */
	bool asked;  /* say so when a target's heap cannot be seen */
	bool whole_host, has_command;
	bool merges_windows;  /* they all go into one profile */
	bool keep_all_faults; /* the user has asked for a profile of them */
	uint64_t mean_bytes;
	uint64_t go_poll_ns; /* between readings of a Go heap within a window; 0 for none */
	const struct governor_limits *limits; /* NULL to probe at any cost */
	const char *command_library; /* what the command has been given to preload, or NULL */
	struct capture *capture;
	struct workers *workers;
};

enum heap_reason {
	HEAP_NAMED = 1 << 0,	 /* by its pid */
	HEAP_IN_TREE = 1 << 1,	 /* the command, or a descendant */
	HEAP_IN_CGROUP = 1 << 2, /* this lapses unless it is given again before each heap_sweep() */
	HEAP_HAS_LIBRARY = 1 << 3, /* these two are for a whole host */
	HEAP_HAS_TURN = 1 << 4,
	HEAP_OFFERED =
		1 << 5, /* counts only with ADMISSION_WITH_HEAP, and lapses as the third does */
};

#define HEAP_MAX_NAMED 8

/* A process whose anonymous memory has grown by far more than its heap profile shows. */
struct heap_growth {
	pid_t pid;
	char program[64];
	uint64_t grown_bytes, explained_bytes;
	char remedy[160]; /* what would show the rest, or "" */
};

struct heap_unexplained {
	uint64_t count, bytes;
	struct heap_growth largest[HEAP_MAX_NAMED];
};

struct heap_stats {
	uint64_t probed_late, unprobed, throttled;
	uint64_t sampled; /* programs that have had the library or uprobes, and are not Go's */
	/* In the latest window, or in all if they are merged. */
	struct heap_unexplained unexplained;
};

/* One sentence for the user. The caller frees it. */
MUST_CHECK char *heap_growth_text(const struct heap_growth *growth);

struct heap;

/* Borrows what @options points to. */
MUST_CHECK int heap_new(const struct heap_options *options, struct heap **out, struct error *err);
/* Accepts NULL. Any probe that is left goes when the agent exits. */
void heap_free(struct heap *heap);

void heap_add_target(struct heap *heap, pid_t pid, enum heap_reason reason);
/* Any process may now be admitted otherwise. */
void heap_reconsider(struct heap *heap);
void heap_notice(struct heap *heap, const struct notice_record *notice);
void heap_process_changed(struct heap *heap, struct process *process, enum process_change change);
/* Does whatever has become ready or due, and returns when it is next due. */
uint64_t heap_run(struct heap *heap, uint64_t now_ns);
/* Lets go of the targets that have exited or left their cgroup. */
void heap_sweep(struct heap *heap);
/* Call it just before a window closes. */
void heap_close_window(struct heap *heap);
/* Whether heap_finish_window() would have more for @window if it waited. */
bool heap_is_reading_for(const struct heap *heap, const struct window *window);
/*
 * Adds what the kernel did not count, and takes out what is not true. Call it for each window, in
 * order.
 */
void heap_finish_window(struct heap *heap, struct window *window);
/* Starts detaching from every target. */
void heap_stop(struct heap *heap);

/* True when every target is probed, or known not to be. */
bool heap_settled(const struct heap *heap);
/* Tells the user of each target named by pid or command whose heap we cannot see. */
void heap_explain_unseen(struct heap *heap);
/* True if the library could not be injected into some target. The user has been told why. */
bool heap_injection_failed(const struct heap *heap);
struct heap_stats heap_get_stats(const struct heap *heap);
