/* Forks, execs, mappings and exits, from perf's side-band records, which need no tracefs. */
#pragma once

#include "process/processes.h"

struct sideband;

struct thread_event {
	enum {
		THREAD_FORKED,
		THREAD_NAMED,
		THREAD_EXITED,
		THREAD_EVENTS_LOST,
	} type;
	pid_t pid, tid, parent_pid, parent_tid;
	const char *name;
	uint64_t time_ns;
};

struct sideband_options {
	struct processes *processes;
	void (*thread_changed)(void *ctx, const struct thread_event *event); /* optional */
	void *ctx;
	/*
	 * Be readable only once a buffer is a quarter full. Each wake-up costs the program an IPI.
	 */
	bool is_lazy;
};

MUST_CHECK int sideband_start(const struct sideband_options *options, struct sideband **out,
			      struct error *err);
void sideband_free(struct sideband *sideband); /* accepts NULL */

/* Polls as readable once for each batch of new records. */
int sideband_fd(const struct sideband *sideband);
/*
 * Delivers every event up to the present, in order of time. Returns the share of the fullest CPU's
 * buffer that they took, in percent, rounded up.
 */
unsigned int sideband_drain(struct sideband *sideband);
/*
 * Takes in the CPUs that have come online since the last call, and returns whether there were any.
 * What happened on them meanwhile counts as lost events.
 */
bool sideband_add_new_cpus(struct sideband *sideband);
uint64_t sideband_cpus_checked_ns(const struct sideband *sideband);
/* The CPUs that were online at the start, or at the last such call. */
size_t sideband_nr_cpus(const struct sideband *sideband);
int sideband_cpu(const struct sideband *sideband, size_t nth);
/* Every event before this time has been delivered. */
uint64_t sideband_drained_ns(const struct sideband *sideband);
uint64_t sideband_bytes(const struct sideband *sideband); /* of its buffers */
uint64_t sideband_overflows(const struct sideband *sideband);
