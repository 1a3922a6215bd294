/*
 * The budgets that bound what uprobes cost each target. BPF does the charging
 * (bpf/programs/budget.bpf.h). Over any ten seconds the cost is at most the credit, plus ten
 * seconds' income, plus whatever is spent while the probes are being removed. The first two come to
 * 88% of what is allowed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/heap.h"

struct governor_limits {
	uint32_t slowness;    /* run time that repays 1 ns of cost, in units of 1/16 ns */
	uint64_t credit_ns;   /* the largest debt, as the time that it takes to repay */
	bool may_probe_fully; /* false where that many probes cannot be removed in time */
};

struct governor {
	const struct governor_limits *limits; /* NULL to probe at any cost */
	struct heap_budget *budgets;	      /* shared with BPF */
	bool is_taken[MAX_HEAP_BUDGETS];
	uint32_t last_phase;
};

/* @overhead is a fraction of the target's time. */
struct governor_limits governor_limits(double overhead);
/* Returns a new phase, whose budget starts out in debt until @paid_until_ns; 0 if none is free. */
uint32_t governor_open(struct governor *governor, uint64_t paid_until_ns);
/* Its budget stays as it is until another phase takes it. */
void governor_close(struct governor *governor, uint32_t phase);
struct heap_budget *governor_budget(const struct governor *governor, uint32_t phase);
/* Charges for something other than a trap. */
void governor_charge(struct governor *governor, uint32_t phase, uint64_t cost_ns, uint64_t now_ns);
