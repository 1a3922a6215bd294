/*
 * When one target's allocator is probed. It starts fully probed. Once its traps have used up its
 * credit, it is probed at entries only, for a quantum of cost at a time, with random pauses long
 * enough to pay each off. Time arrives as an argument, and nothing here attaches anything.
 *
 * Over any ten seconds the cost is at most the credit, plus ten seconds' income, plus whatever is
 * spent while the probes are being removed. The first two come to 91% of the budget.
 */
#pragma once

#include "heap/attachment.h"

struct governor_limits {
	uint64_t slowness; /* the 16ths of a nanosecond that it takes to pay off one of cost */
	uint64_t credit_ns, quantum_ns; /* as time to pay off */
	uint64_t mean_bytes;
	bool may_probe_fully; /* false where that many probes cannot be removed in time */
};

struct governor {
	const struct governor_limits *limits;
	struct heap_budget *budget;
	enum attach_mode mode;
	uint64_t due_ns; /* when a pause ends, or when to look again at a phase that goes on */
	uint64_t start_cost_ns, start_bytes,
		start_calls; /* the budget's counts at a phase's start */
	uint64_t random;
};

/* @overhead is a fraction of the target's time. */
struct governor_limits governor_limits(double overhead, uint64_t mean_bytes);
/* It starts paused and due, owing whatever lies between @now_ns and @paid_until_ns. */
void governor_init(struct governor *governor, const struct governor_limits *limits,
		   struct heap_budget *budget, uint64_t paid_until_ns, uint64_t now_ns);
/* Charges for something other than a trap. It sets the budget's `spent` if that is too much. */
void governor_charge(struct governor *governor, uint64_t cost_ns, uint64_t now_ns);
/* The budget is spent: pauses. */
void governor_pause(struct governor *governor, uint64_t now_ns);
/* Call it when due_ns has come. True if a new phase begins, whose samples will carry @phase. */
bool governor_resume(struct governor *governor, uint32_t phase, uint64_t now_ns);
