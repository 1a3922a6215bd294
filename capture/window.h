/* The samples of one span of time, by stack. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"
#include "capture/trace.h"

/* Past this many hashes in one window, as when memory is short, samples add to bare totals. */
#define WINDOW_MAX_TALLIES (1 << 20)

/* What was asked for by these times, and has not come, is no longer waited for. */
struct give_up {
	uint64_t process_ns; /* a process's mappings and labels */
	uint64_t index_ns;
};

struct amount {
	uint64_t count; /* in units of COUNT_ONE */
	uint64_t bytes;
};

/* A total has the samples that had no room for their own stacks, and keeps no frames. */
enum tally_scope {
	TALLY_STACK,
	TALLY_PROCESS_TOTAL,
	TALLY_SHARED_TOTAL, /* of the processes that have one name and one cgroup */
};

/* What the kernel knows under one hash. */
struct tally {
	struct trace *trace; /* NULL while it is being finished */
	struct amount first, repeats;
	uint64_t first_ns, last_ns;
	uint32_t sources; /* records and count slots that added to repeats */
	bool unsure;	  /* its process may have run exec unseen */
	enum tally_scope scope;
};

/* One line of the result. Several may have the same trace. */
struct window_row {
	struct trace *trace;
	bool in_doubt;	      /* only the trace's frames_beyond_doubt are true of these samples */
	struct amount taken;  /* during the window */
	struct amount in_use; /* at its end */
	uint64_t last_ns;     /* of its last sample, or 0 if it has only the trace's */
	bool last_in_use;     /* the process is gone, and no later window will have these blocks */
};

struct window {
	uint32_t epoch;
	uint64_t start_ns, end_ns;
	uint64_t period_ns; /* between its CPU samples; set when it closes */
	bool may_share;	    /* there may be shared totals */
	bool has_deaths;    /* among its tallies; set with its rows */
	struct map tallies; /* by hash */
	/* The same, oldest first. That is their order in memory, so a large window is fast. */
	VEC(struct tally *) in_order;
	struct map aliases; /* the hashes of stacks that went to a total, and that total */
	/* Copied and coarsened traces by content, so that equal ones are shared. */
	struct map copies;
	struct map stacks_by_user; /* how many each has had, by trace_user_of() */
	size_t reserve_used;	   /* bytes, by users with few stacks when memory was short */
	size_t trace_bytes, nr_shared_totals;
	struct arena arena;
	size_t nr_unfinished;
	size_t next_to_name;	     /* the tally at which window_awaits_names() goes on */
	uint64_t lost;		     /* samples that had no room here */
	VEC(struct window_row) rows; /* each holds a reference */
};

MUST_CHECK struct window *window_new(uint32_t epoch, uint64_t start_ns);
void window_free(struct window *window); /* accepts NULL */
DEFINE_AUTO(window)

/* Where the samples under @hash are counted, or NULL. */
struct tally *window_find(const struct window *window, uint64_t hash);
/* Counts a record. Returns its tally if that is new, for window_set_trace(). */
struct tally *window_add(struct window *window, const struct trace_head *head);
/* Takes over the reference. When memory is short, a new stack loses its callers. */
void window_set_trace(struct window *window, struct tally *tally, struct trace *trace);
/* Adds the repeats in one of the kernel's count tables, and empties it. */
void window_drain_counts(struct window *window, struct count_slot *slots, size_t nr_slots);
/* The user frames of the copies taken so far, from @from_ns on, may be of another program. */
void window_doubt_since(struct window *window, uint64_t from_ns);
/*
 * Whether a name that it needs is on its way, and still worth waiting for. The tallies must
 * all have their traces. It passes each one once, however often it is called.
 */
bool window_awaits_names(struct window *window, struct processes *processes,
			 struct give_up give_up);
/* Turns the tallies, which must all have their traces, into rows. Wakers and deaths get none. */
void window_make_rows(struct window *window, uint64_t cpu_period_ns);
void window_add_row(struct window *window, struct window_row row);
/* Puts the heaviest rows first. */
void window_sort_rows(struct window *window);
