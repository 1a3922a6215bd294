/* Holds a running agent to --memory-limit and --cpu-limit. */
#pragma once

#include "agent/limits/cpu_budget.h"
#include "agent/limits/memory_plan.h"
#include "agent/stats.h"

struct limits {
	const struct config *config;
	struct memory_plan plan;
	uint64_t cgroup_cpu_ppm;
	struct cpu_budget cpu;
};

/* Borrows @config. */
void limits_init(struct limits *limits, const struct config *config);
/* Call it once @capture has made its maps and buffers. */
MUST_CHECK int limits_start(struct limits *limits, const struct capture *capture,
			    struct error *err);
/* Call it once the programs are loaded: a lower frequency would not save the verifier's time. */
void limits_start_counting_cpu(struct limits *limits, const struct capture *capture);
/* Call it as a window closes. It gives the next one the frequency that we can afford. */
void limits_set_frequency(struct limits *limits, struct capture *capture, struct stats *stats);
