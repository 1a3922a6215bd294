/*
 * The uprobes on one target's allocators, from when they go on until they come off: one phase. They
 * see every call or none. Once the budget is spent, the phase's samples are only the start of a
 * burst, so all are thrown away.
 */
#pragma once

#include "heap/uprobe/allocator.h"
#include "heap/uprobe/governor.h"
#include "process/processes.h"

/* What all targets share. */
struct probing_context {
	struct attacher *attacher;
	struct governor governor;
	struct trap_costs costs;
	/*
	 * Young children share their debts, or each of a stream of them would get a fresh credit.
	 */
	uint64_t children_paid_until_ns;
	struct map crowds;	     /* by file, how many targets have it probed */
	VEC(struct probing *) ended; /* a window that is yet to be finished has their samples */
};

struct probing;

/* NULL if there are too many targets. */
MUST_CHECK struct probing *probing_new(struct probing_context *context, pid_t pid, bool is_child,
				       uint64_t now_ns);
/* Detaches, and takes over @probing. Unless @keep_samples, they go as if the budget were spent. */
void probing_end(struct probing *probing, bool keep_samples);
/* Frees those that had ended by @time_ns. */
void probing_reap(struct probing_context *context, uint64_t time_ns);

/* Probes stay through an exec, and work again if the new program maps the same file. */
void probing_add_file(struct probing *probing, const struct process *process,
		      struct mapping *mapping, struct allocator *allocator);
/* Returns how many files are left. */
size_t probing_drop_files(struct probing *probing, const struct process *process,
			  bool (*unwanted)(const struct process *, const struct mapping *));

/* Frees its forked children of its breakpoints. @unseen_ns is what those may have cost them. */
void probing_scrub_children(struct probing *probing, uint64_t unseen_ns, uint64_t now_ns);
/* Returns when it is next due. */
uint64_t probing_run(struct probing *probing, uint64_t now_ns);
/* True once its files have been probed, or have failed to be. */
bool probing_has_begun(const struct probing *probing);
bool probing_is_spent(const struct probing *probing);
/* False where only the starts of allocations are probed. */
bool probing_sees_frees(const struct probing_context *context);
/* The first file that could not be probed, or NULL. */
const struct error *probing_failure(const struct probing *probing);
