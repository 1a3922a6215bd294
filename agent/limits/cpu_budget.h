/* The frequency that keeps the agent within --cpu-limit. It reads no clock. */
#pragma once

#include <stdint.h>

/* All zeroes is a new one. */
struct cpu_budget {
	uint64_t lowered_hz; /* 0 while the wanted frequency stands */
	uint64_t since_ns, spent_before_ns;
};

struct cpu_budget_reading {
	uint64_t now_ns;
	uint64_t spent_ns; /* by the agent and in BPF, from the start */
	uint64_t wanted_hz;
	uint64_t limit_ppm; /* of one CPU; 0 for none */
};

/* The time between the next window's samples. The first call only starts the measuring. */
uint64_t cpu_budget_next_period_ns(struct cpu_budget *budget,
				   const struct cpu_budget_reading *reading);
