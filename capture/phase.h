/*
 * Keeps the sampling clocks from locking onto work that a timer starts.
 *
 * A clock whose period divides a second hits a job that runs once a second either every time or
 * never. So the clocks run a tenth of a hertz fast, and sweep through one whole period of such a
 * job's phase every ten seconds. Each sample stands for the true period, so totals stay true.
 *
 * Work with the clocks' own period could still hide. So every ten seconds, new clocks take over
 * with a random phase. A clock first ticks one period after it starts, so each new one is started
 * ahead of its turn, by a random part of a period. No time goes unsampled, and none is sampled
 * twice.
 */
#pragma once

#include "base/compiler.h"

enum phase_step {
	PHASE_WAIT,
	PHASE_START_STANDBY,
	PHASE_TAKE_OVER,
};

struct phase {
	uint64_t period_ns;
	uint64_t standby_ns, take_over_ns; /* when each is due; the first is 0 once it is done */
};

/* The period at which to sample, for about @frequency_hz. */
uint64_t phase_period_ns(uint64_t frequency_hz);
/* The clocks have just been started. */
void phase_init(struct phase *phase, uint64_t period_ns, uint64_t now_ns);
uint64_t phase_due_ns(const struct phase *phase);
/* What the caller must do now. */
enum phase_step phase_next_step(struct phase *phase, uint64_t now_ns);
