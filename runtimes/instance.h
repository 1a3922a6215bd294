/*
 * The JIT runtime that runs in one process, as an attachment of that process. It is found among the
 * process's files, and attached to by reading its memory. After that it steps copied stacks and
 * names frames. All reading is done on workers, so nothing here blocks: a call that has to wait
 * says so, and is made again once a worker has finished.
 */
#pragma once

#include "process/processes.h"
#include "runtimes/code_copy.h"
#include "runtimes/runtime.h"

struct instances;
struct runtime_instance;

MUST_CHECK struct instances *instances_new(struct processes *processes, struct objfiles *files,
					   struct workers *workers);
void instances_free(struct instances *instances); /* after every process has gone; accepts NULL */

enum code_owner {
	CODE_IS_NATIVE,
	CODE_IS_GENERATED,
	CODE_AWAITS_INDEX, /* of a file that may hold a runtime */
	CODE_AWAITS_ATTACH,
};

/*
 * Who steps the frame at @addr of @mapping, in a sample from @time_ns. Looks for the process's
 * runtime, if that has not been done. For CODE_AWAITS_INDEX, *@awaited is the mapping, borrowed.
 */
enum code_owner instances_find_owner(struct instances *instances, struct process *process,
				     const struct mapping *mapping, uint64_t addr, uint64_t time_ns,
				     struct mapping **awaited);
/* Call it for the mappings of each finished stack, since a runtime's file can have any name. */
void instances_notice(struct instances *instances, struct process *process,
		      const struct mapping *mapping);

/* What is known of a process's runtime. */
struct instance_view {
	const struct runtime *runtime; /* NULL if it has none, or none has been found yet */
	bool is_settled;
	const struct jit_target *target; /* NULL unless its frames can be read */
	const char *fault;		 /* why they cannot be; or NULL */
	uint32_t file;			 /* the serial of the runtime's file */
	uint64_t collector, collector_size;
};

struct instance_view instance_view_of(const struct process *process);
/* Whether @addr of @mapping is for the walker of a runtime that can be read. */
bool instance_owns(const struct instance_view *view, const struct mapping *mapping, uint64_t addr);
/* Whether it must be known what runtime a process has, before a frame in @mapping is stepped. */
bool instance_may_own(const struct mapping *mapping);

struct code_entry {
	struct code_frame frame;
	uint64_t pc;
	struct code_name *name;
	bool is_tried, is_no_frame;
};

/* One sample's generated frames, on their way to names. */
struct code_trace {
	uint64_t thread;
	VEC(struct code_entry) entries;
	struct code_copy *copy;		/* or NULL */
	struct runtime_instance *queue; /* while it waits for a worker */
	bool wants_step;
};

/* Has a worker run code_copy_step() on the trace's copy. It is done when the trace has no queue. */
void instance_step(struct process *process, struct code_trace *trace);
/* Gives each entry its name, if it can have one. False if that must wait. */
bool instance_name(struct process *process, struct code_trace *trace);
void code_trace_free(struct code_trace *trace); /* accepts NULL, and one that is waiting */
