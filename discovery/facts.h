/*
 * What has been read about processes, cgroups and containers. Asking for a process or a container
 * starts a worker on it. What these return is valid until the next facts_sweep().
 */
#pragma once

#include "discovery/container.h"
#include "discovery/program.h"
#include "process/processes.h"

struct cgroup_facts {
	char *path;
	struct place place;
};

struct process_facts {
	bool ready; /* until then, the next two are a worker's */
	struct program program;
	struct cgroup_facts cgroup; /* from /proc */
	/* Of the last sample that was asked about. */
	uint64_t last_cgroup;
	char last_comm[NAME_SIZE + 1];
};

struct facts;

MUST_CHECK struct facts *facts_new(struct workers *workers);
/* Free the workers first. Accepts NULL. */
void facts_free(struct facts *facts);

void facts_add_cgroup(struct facts *facts, uint64_t id, const char *path);
/* NULL if the kernel has not told us of it. */
const struct cgroup_facts *facts_cgroup(struct facts *facts, uint64_t id);
/* NULL while it is being read. */
const struct container *facts_container(struct facts *facts, const struct place *place);
/* Never NULL. @sample may be. */
const struct process_facts *facts_process(struct facts *facts, struct process *process,
					  const struct trace_head *sample);
/* Whether a reading that began before @time_ns is under way, and not stuck. */
bool facts_is_reading(const struct facts *facts, uint64_t time_ns);
/* Forgets the processes that nothing else refers to, and the rest once they have lain unused. */
void facts_sweep(struct facts *facts);
