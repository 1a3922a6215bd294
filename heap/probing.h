/* The uprobes on one target's allocators, under its governor. */
#pragma once

#include "heap/allocator.h"
#include "heap/gaps.h"
#include "heap/governor.h"

/* What all targets share. */
struct probing_context {
	struct attacher *attacher;
	const struct governor_limits *limits; /* NULL to probe fully at any cost */
	struct trap_costs costs;
	struct heap_budget *budgets;
	bool budget_taken[MAX_HEAP_BUDGETS];
	uint16_t last_budget;
	uint32_t last_phase;
	/* Each attach briefly locks every process that maps the file, so they are spaced out. */
	uint64_t attaches_paid_until_ns;
	/* Young children share their debts, or each of a stream of them would get a fresh burst. */
	uint64_t children_paid_until_ns;
	uint64_t nr_throttled; /* targets that went over their budget */
};

struct probing;

/* A budget's number, or 0 if all are taken. */
uint16_t probing_take_budget(struct probing_context *context);
/* NULL if there are too many targets. */
MUST_CHECK struct probing *probing_new(struct probing_context *context, struct process *process,
				       bool is_child, uint64_t now_ns);
void probing_free(struct probing *probing); /* accepts NULL */

/* The process has run exec. Its probes stay, and work again if it maps the same file. */
void probing_set_process(struct probing *probing, struct process *process);
void probing_add_file(struct probing *probing, struct mapping *mapping,
		      struct allocator *allocator);

void probing_drop_files(struct probing *probing,
			bool (*unwanted)(const struct process *, const struct mapping *));
/* Detaches for good. What is left is only for probing_fill_gaps(). */
void probing_stop(struct probing *probing);

void probing_budget_spent(struct probing *probing, uint64_t now_ns);
/* Frees its forked children of its breakpoints. @unseen_ns is what those may have cost them. */
void probing_scrub_children(struct probing *probing, uint64_t unseen_ns, uint64_t now_ns);
/* Returns when it is next due. */
uint64_t probing_run(struct probing *probing, uint64_t now_ns);
/* True once each of its files has been probed, or has failed to be. */
bool probing_has_begun(const struct probing *probing);
/* The first file that could not be probed, or NULL. */
const struct error *probing_failure(const struct probing *probing);
/* The window's first @nr_rows are the ones that were sampled. */
void probing_fill_gaps(struct probing *probing, struct window *window, size_t nr_rows);
