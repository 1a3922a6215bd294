/* One pid whose heap is profiled, through every exec, and the sources that it has. */
#pragma once

#include "heap/books.h"
#include "heap/go/heaps.h"
#include "heap/inject/injection.h"
#include "heap/uprobe/probing.h"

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
	struct books *books;
	struct probing_context probing;
	bool costs_wanted, costs_known; /* what traps cost here is measured once it matters */
	struct map libraries;		/* by file */
	uint64_t command_library_ino;	/* its probes are the command's, and are not in libraries */
	VEC(struct injection *) leaving; /* these are being undone */
	uint64_t settled_ns;		 /* when the first targets had their probes; 0 until then */
	bool injection_failed, cannot_probe;
	struct heap_stats stats;
	struct map explained; /* what the user has been told of each program */
};

/* What we know of the program that a target runs now. */
struct target_program {
	bool examined, has_source, has_library, awaits_library, has_account;
	bool runs_go, runs_python, uses_musl;
	bool has_own_allocator; /* in the program's file, where the library cannot reach it */
	uint64_t throttled_ns;	/* when its probes had to come off; 0 if they have not */
};

struct target {
	struct target_context *context;
	struct process *process;
	unsigned int reasons;
	bool seen_in_cgroup;
	bool dirty;	    /* it may map an allocator that we have not seen */
	bool ran_unwatched; /* it was born or ran exec while we were there, and was not held */
	/* It ran for a while with an allocator that had no probes. */
	bool is_late, was_counted_late;
	bool was_followed; /* it has had a source, needed none, or been counted as lost */
	bool warned, offered_file;
	struct target_program program;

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
/* It has just been forked from @parent, and is a target for that reason. */
void target_inherit(struct target *target, const struct target *parent);
void target_leader_left(struct target *target);
/* Stops using uprobes on its allocator, while it lives on. */
void target_stop_probing(struct target *target);
/* Its probes have gone with their keeper. */
void target_lose_probes(struct target *target);
/* A window closes, so a target that went over its budget long ago can have a whole one. */
void target_retry(struct target *target, uint64_t now_ns);
/* Tells the user, once for each program, if its heap cannot be seen. */
void target_explain_unseen(struct target *target);
/* Lets go of the files of a program that it no longer runs. */
void target_tidy(struct target *target);
/* Returns when it is next due. */
uint64_t target_run(struct target *target, uint64_t now_ns);
bool target_settled(const struct target *target);
