#include "heap/uprobe/governor.h"

#include "base/clock.h"
#include "bpf/abi/heap_debt.h"
#include "tests/unit/check.h"

#define STEP_NS NS_PER_MS
#define STEPS 100000
#define SPAN_STEPS 10000
#define OVERHEAD 0.05
#define ALLOWED_NS (OVERHEAD * SPAN_STEPS * STEP_NS)

struct load {
	double in_traps; /* the share of each step */
	double quota;	 /* of a CPU */
	double waiting;	 /* the share of each step that is spent in a run queue */
};

/* Returns the cost of the worst ten seconds, until the budget was spent or the end. */
static double simulate(struct load load, bool *is_spent)
{
	struct governor_limits limits = governor_limits(OVERHEAD);
	struct heap_budget budget = { .slowness = limits.slowness, .credit_ns = limits.credit_ns };
	int steps = 0;

	for (*is_spent = false; steps < STEPS && !*is_spent; steps++)
		*is_spent = heap_debt_add(
			&budget.paid_until_ns, &budget, (uint64_t)(load.in_traps * STEP_NS),
			(uint64_t)(load.quota * QUOTA_ONE), (uint64_t)(load.waiting * STEP_NS),
			NS_PER_SEC + steps * STEP_NS);
	return MIN(steps, SPAN_STEPS) * load.in_traps * STEP_NS;
}

TEST(governor_leaves_a_light_load_probed)
{
	bool is_spent;

	simulate((struct load){ 0.035, 1, 0 }, &is_spent);
	CHECK(!is_spent);
	simulate((struct load){ 0.003, 0.1, 0 }, &is_spent);
	CHECK(!is_spent);
}

TEST(governor_keeps_any_ten_seconds_within_the_quota)
{
	bool is_spent;

	for (int percent = 10; percent <= 100; percent += 15) {
		for (int permille = 1; permille < 1000; permille += permille / 8 + 1) {
			double quota = percent / 100.0;

			CHECK(simulate((struct load){ quota * permille / 1000, quota, 0 },
				       &is_spent) <= 0.9 * ALLOWED_NS * quota);
		}
	}
}

TEST(governor_gives_nothing_for_time_spent_waiting_for_a_cpu)
{
	bool is_spent;

	simulate((struct load){ 0.02, 1, 0.8 }, &is_spent);
	CHECK(is_spent);
	simulate((struct load){ 0.005, 1, 0.8 }, &is_spent);
	CHECK(!is_spent);
}

TEST(governor_disowns_the_samples_of_a_spent_or_forgotten_phase)
{
	static struct heap_budget budgets[MAX_HEAP_BUDGETS];
	struct governor_limits limits = governor_limits(OVERHEAD);
	struct governor governor = { &limits, budgets };
	uint32_t spent = governor_open(&governor, 0), old = governor_open(&governor, 0);

	governor_charge(&governor, spent, NS_PER_SEC, NS_PER_SEC);
	governor_close(&governor, old);
	CHECK(!heap_phase_is_whole(budgets, spent) && heap_phase_is_whole(budgets, old));
	while (governor_open(&governor, 0))
		;
	CHECK(!heap_phase_is_whole(budgets, old));
}
