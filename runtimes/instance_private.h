/* The inside of an instance, for the file that finds runtimes and the one that runs their jobs. */
#pragma once

#include "runtimes/instance.h"
#include "runtimes/name_cache.h"
#include "runtimes/naming.h"

enum instance_state {
	INSTANCE_NONE, /* no file has shown a runtime so far */
	INSTANCE_ATTACHING,
	INSTANCE_EARLY, /* the runtime was still starting */
	INSTANCE_READY,
	INSTANCE_REFUSED,
};

struct instances {
	struct processes *processes;
	struct objfiles *files;
	struct workers *workers;
	struct map with_runtime;	      /* instances, by their own address */
	struct map explained;		      /* serials of the files whose frames cannot be read */
	VEC(struct runtime_instance *) queue; /* for a worker, oldest first */
	struct map running; /* those with a job, by their own address, but for the stuck */
	unsigned int nr_stuck;
};

struct runtime_instance {
	struct process_attachment attachment;
	struct instances *all;
	struct process *process; /* a reference while is_due */
	enum instance_state state;
	bool is_due; /* a job is queued or running */
	const struct runtime *runtime;
	struct mapping *mapping;       /* of the runtime's file; a reference */
	uint64_t tried_ns, started_ns; /* its last attach, and its last job */
	unsigned int nr_tries;
	char *fault;
	struct name_cache names;
	VEC(struct code_trace *) waiting;

	/* The worker's, while a job runs. Otherwise the loop may read them. */
	struct job job;
	pid_t pid;
	bool attaches;
	uint64_t work_left, paid_ns; /* for its target_reader, and when that was last added to */
	struct index_runtime file;
	uint64_t code_addr;
	struct jit_target target;
	struct assemblies assemblies;
	struct error *err;
	VEC(struct naming) namings;
	VEC(struct code_copy *) copies;
	/* The traces that the job is for. One that is freed meanwhile leaves a NULL. */
	VEC(struct code_trace *) served;
	VEC(struct code_copy *) orphans;
};

extern const struct attachment_kind instance_kind;

/* Has a job run for the attach, or for the waiting traces. */
void instance_schedule(struct runtime_instance *instance);
/* Takes the outcome of the module's attach(). */
void instance_attached(struct runtime_instance *instance, const struct error *err);
