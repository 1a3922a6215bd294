#include "heap/governor.h"

#include "base/clock.h"
#include "tests/unit/check.h"

#define STEP_NS NS_PER_MS
#define STEPS 200000
#define SPAN_STEPS 10000
#define OVERHEAD 0.05

struct outcome {
	uint64_t worst_span_ns, total_ns, full_steps, phases;
	enum attach_mode last_mode;
};

/* @load gives the share of each step that the target would spend in traps, if fully probed. */
static struct outcome simulate(double (*load)(int step), int steps_to_remove)
{
	static uint64_t costs[STEPS];
	struct governor_limits limits = governor_limits(OVERHEAD, 1 << 19);
	struct heap_budget budget;
	struct governor governor;
	struct outcome outcome = {};
	uint64_t span_ns = 0;
	int removing = 0;

	governor_init(&governor, &limits, &budget, 0, 0);
	for (int step = 0; step < STEPS; step++) {
		uint64_t now_ns = step * STEP_NS;

		if (now_ns >= governor.due_ns)
			outcome.phases += governor_resume(&governor, step + 1, now_ns);

		double share = load(step) / (governor.mode == ATTACH_ENTRIES ? 3 : 1);
		bool probed = governor.mode != ATTACH_NONE || removing-- > 0;

		costs[step] = probed ? (uint64_t)(MIN(share, 1) * STEP_NS) : 0;
		governor_charge(&governor, costs[step], now_ns);
		budget.cost_ns += costs[step];
		if (budget.spent && governor.mode != ATTACH_NONE) {
			governor_pause(&governor, now_ns);
			removing = steps_to_remove;
		}
		span_ns += costs[step] - (step >= SPAN_STEPS ? costs[step - SPAN_STEPS] : 0);
		outcome.worst_span_ns = MAX(outcome.worst_span_ns, span_ns);
		outcome.full_steps += governor.mode == ATTACH_FULL;
	}
	outcome.total_ns = budget.cost_ns;
	outcome.last_mode = governor.mode;
	return outcome;
}

static double light(int step)
{
	return 0.03;
}

static double tight(int step)
{
	return 3;
}

static double sudden(int step)
{
	static double level;

	if (check_random() % 4000 == 0)
		level = check_random() % 2 ? 0 : (double)(check_random() % 300) / 100;
	return level;
}

static double busy_at_first(int step)
{
	return step < 5000 ? 3 : 0.001;
}

TEST(governor_leaves_a_light_load_fully_probed)
{
	CHECK_EQ(simulate(light, 0).full_steps, STEPS);
}

TEST(governor_keeps_any_ten_seconds_within_the_budget)
{
	const double limit_ns = OVERHEAD * SPAN_STEPS * STEP_NS;

	for (int steps_to_remove = 0; steps_to_remove <= 40; steps_to_remove += 10) {
		struct outcome steady = simulate(tight, steps_to_remove);

		CHECK(steady.worst_span_ns <= limit_ns);
		CHECK(steady.total_ns > OVERHEAD / 3 * STEPS * STEP_NS && steady.phases > 80);
		CHECK(simulate(sudden, steps_to_remove).worst_span_ns <= limit_ns);
	}
}

TEST(governor_probes_fully_again_after_a_long_calm)
{
	struct outcome outcome = simulate(busy_at_first, 0);

	CHECK_EQ(outcome.last_mode, ATTACH_FULL);
	CHECK(outcome.full_steps < STEPS - 60000);
}
