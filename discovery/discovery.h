/*
 * Who each process is: whether it is to be profiled, and under what labels. It belongs to the loop,
 * and reads /proc, the runtimes' files and the Kubernetes API on other threads.
 */
#pragma once

#include "discovery/pod_watch.h"
#include "discovery/rules.h"

struct discovery_options {
	const struct rule_texts *rules;
	struct pod_watch_options pods; /* with a NULL node, there are none */
	struct workers *workers;
	/* Has the kernel drop what comes under @key, from bpf/abi/shared.h. */
	void (*exclude)(void *ctx, uint64_t key);
	/* What was decided of any process may no longer hold. */
	void (*reconsider)(void *ctx);
	void *ctx;
};

struct discovery_stats {
	uint64_t pods;
	uint64_t unread; /* times that a process was labelled without what /proc says of it */
	struct pod_watch_stats watch;
};

struct discovery;

/* Waits a moment for the first list of pods, so that the rules can apply to the first samples. */
MUST_CHECK int discovery_new(const struct discovery_options *options, struct discovery **out,
			     struct error *err);
/* Free the workers first. Accepts NULL. */
void discovery_free(struct discovery *discovery);
void discovery_set_rules(struct discovery *discovery, const struct rule_texts *rules);

/* Call discovery_collect() when this is readable. -1 if there is nothing to wait for. */
int discovery_fd(const struct discovery *discovery);
void discovery_collect(struct discovery *discovery);
/* The kernel has told the path of the cgroup @id. */
void discovery_cgroup_seen(struct discovery *discovery, uint64_t id, const char *path);

/* Starts learning about @process, and decides if it can. @sample may be NULL. */
enum admission discovery_admit(struct discovery *discovery, struct process *process,
			       const struct trace_head *sample);
/* Whether anything is being read that began before @time_ns. */
bool discovery_is_reading(const struct discovery *discovery, uint64_t time_ns);
/* Valid until the next sweep. NULL if, by what we know now, the sample is to be left out. */
const struct labels *discovery_labels(struct discovery *discovery, struct process *process,
				      const struct trace_head *sample);
/* Whether any pod has asked for heap profiles and may have them. */
bool discovery_has_heap_pods(const struct discovery *discovery);
/* Call it after each window. It forgets what nothing needs any more. */
void discovery_sweep(struct discovery *discovery);
struct discovery_stats discovery_get_stats(struct discovery *discovery);
