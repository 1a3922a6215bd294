/* One pid whose heap is profiled, through every exec, and the sources that it has. */
#pragma once

#include "heap/go_heaps.h"
#include "heap/injection.h"
#include "heap/probing.h"

/* The probes on one copy of the library, for all of its users. */
struct shared_library {
	struct attachment *attachment;
	uint64_t key;
	size_t users;
};

/* What all targets share. */
struct target_context {
	struct heap_options options;
	struct attacher attacher;
	struct go_heaps *go;
	struct probing_context probing;
	bool costs_wanted, costs_known; /* what traps cost here is measured once it matters */
	struct map libraries;		/* by file */
	uint64_t command_library_ino;	/* its probes are the command's, and are not in libraries */
	VEC(struct probing *) retired;	/* their last pauses are still to be filled */
	VEC(struct injection *) leaving; /* these are being undone */
	bool injection_failed;
	struct heap_stats stats;
	struct map explained; /* the programs that the user has been told we cannot see into */
};

struct target {
	struct target_context *context;
	struct process *process;
	unsigned int reasons;
	bool seen_in_cgroup;
	bool dirty;	    /* it may map an allocator that we have not seen */
	bool ran_unwatched; /* it was born or ran exec while we were there, and was not held */
	bool has_source, awaits_library; /* these two are of its present program */
	bool examined, warned, offered_file;
	bool runs_go;

	struct probing *probing;
	struct injection *injection;
	struct shared_library *shared_library;
	struct attachment *own_library;
	uint64_t library_key;

	VEC(struct process *) children; /* forked lately, with our breakpoints */
	uint64_t scrub_due_ns;
};

MUST_CHECK struct target *target_new(struct target_context *context, struct process *process);
void target_free(struct target *target); /* accepts NULL */

void target_set_process(struct target *target, struct process *process);
void target_forked(struct target *target, struct process *child);
void target_leader_left(struct target *target);
/* Stops using uprobes on its allocator, while it lives on. */
void target_stop_probing(struct target *target);
/* Tells the user, once for each program, if its heap cannot be seen. */
void target_explain_unseen(struct target *target);
/* Lets go of the files of a program that it no longer runs. */
void target_tidy(struct target *target);
/* Returns when it is next due. */
uint64_t target_run(struct target *target, uint64_t now_ns);
bool target_settled(const struct target *target);
