#include "capture/phase.h"

#include "base/clock.h"
#include "tests/unit/check.h"

#define PARTS 4
#define SWEEPS 4000

TEST(phase_period_sweeps_a_job_of_each_second_once_in_ten_seconds)
{
	for (uint64_t hz = 1; hz <= 2000; hz++) {
		uint64_t period_ns = phase_period_ns(hz);

		CHECK_EQ(NS_PER_SEC / period_ns, hz);
		CHECK_EQ((NS_PER_SEC % period_ns * 100 + period_ns / 2) / period_ns, 10);
	}
}

/* Then every moment has the same chance of a tick, whatever the old clocks' phase was. */
TEST(phase_first_tick_is_anywhere_in_the_period_after_the_take_over_even_if_we_are_late)
{
	uint64_t period_ns = phase_period_ns(19), now_ns = NS_PER_SEC, counts[PARTS] = {};
	struct phase phase;

	phase_init(&phase, period_ns, now_ns);
	for (uint64_t i = 0; i < SWEEPS; i++) {
		CHECK_EQ(phase_next_step(&phase, phase_due_ns(&phase) - 1), PHASE_WAIT);
		now_ns = phase_due_ns(&phase) + i % 3 * period_ns;
		CHECK_EQ(phase_next_step(&phase, now_ns), PHASE_START_STANDBY);

		uint64_t first_tick_ns = now_ns + period_ns;

		now_ns = phase_due_ns(&phase);
		CHECK_EQ(phase_next_step(&phase, now_ns), PHASE_TAKE_OVER);
		CHECK(first_tick_ns > now_ns && first_tick_ns <= now_ns + period_ns);
		counts[(first_tick_ns - now_ns - 1) * PARTS / period_ns]++;
	}
	/* Seven standard deviations. */
	for (size_t i = 0; i < PARTS; i++)
		CHECK(counts[i] > 800 && counts[i] < 1200);
}
