#include "heap/uprobe/governor.h"

#include "base/clock.h"
#include "base/compiler.h"
#include "bpf/abi/heap_debt.h"

/* Shares of what the budget allows in ten seconds. */
#define INCOME 0.74
#define CREDIT 0.14

struct governor_limits governor_limits(double overhead)
{
	return (struct governor_limits){
		.slowness = (uint32_t)MIN(16 / (overhead * INCOME), UINT32_MAX),
		.credit_ns = (uint64_t)(10.0 * NS_PER_SEC * CREDIT / INCOME),
		.may_probe_fully = true
	};
}

struct heap_budget *governor_budget(const struct governor *governor, uint32_t phase)
{
	return &governor->budgets[phase % MAX_HEAP_BUDGETS];
}

uint32_t governor_open(struct governor *governor, uint64_t paid_until_ns)
{
	const struct governor_limits *limits = governor->limits;

	/* In rotation, since a probe that is being removed still charges its old budget. */
	for (size_t tries = 0; tries < MAX_HEAP_BUDGETS; tries++) {
		uint32_t phase = ++governor->last_phase, nth = phase % MAX_HEAP_BUDGETS;

		if (!nth || governor->is_taken[nth])
			continue;
		governor->is_taken[nth] = true;
		governor->budgets[nth] = (struct heap_budget){
			.paid_until_ns = paid_until_ns,
			.phase = phase,
			.slowness = limits ? limits->slowness : 0,
			.credit_ns = limits ? limits->credit_ns : 0,
		};
		return phase;
	}
	return 0;
}

void governor_close(struct governor *governor, uint32_t phase)
{
	governor->is_taken[phase % MAX_HEAP_BUDGETS] = false;
}

void governor_charge(struct governor *governor, uint32_t phase, uint64_t cost_ns, uint64_t now_ns)
{
	struct heap_budget *budget = governor_budget(governor, phase);

	if (budget->slowness &&
	    heap_debt_add(&budget->paid_until_ns, budget, cost_ns, QUOTA_ONE, 0, now_ns))
		budget->spent = true;
}
