#include "agent/limits/cpu_budget.h"

#include <math.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "capture/phase.h"

#define LEAST_SPAN_NS (NS_PER_SEC / 2)
/* Shares of the limit. */
#define AIM 0.8
#define RISE_BELOW 0.6
#define MAX_RISE 2

static uint64_t next_hz(uint64_t hz, double used)
{
	if (used > 1)
		return MAX((uint64_t)((double)hz * AIM / used), 1);
	if (used >= RISE_BELOW)
		return hz;

	/* From the lowest frequencies, one step up is more than the aim allows. */
	return MAX((uint64_t)((double)hz * fmin(AIM / used, MAX_RISE)),
		   used * (double)(hz + 1) < (double)hz ? hz + 1 : hz);
}

uint64_t cpu_budget_next_period_ns(struct cpu_budget *budget,
				   const struct cpu_budget_reading *reading)
{
	uint64_t hz = MIN(budget->lowered_hz ?: reading->wanted_hz, reading->wanted_hz);
	uint64_t span_ns = reading->now_ns - budget->since_ns;

	if (budget->since_ns && span_ns >= LEAST_SPAN_NS && reading->limit_ppm)
		hz = next_hz(hz, (double)(reading->spent_ns - budget->spent_before_ns + 1) /
					 (double)span_ns * 1e6 / (double)reading->limit_ppm);
	if (!budget->since_ns || span_ns >= LEAST_SPAN_NS) {
		budget->since_ns = reading->now_ns;
		budget->spent_before_ns = reading->spent_ns;
	}
	budget->lowered_hz = reading->limit_ppm && hz < reading->wanted_hz ? hz : 0;
	return phase_period_ns(budget->lowered_hz ?: reading->wanted_hz);
}
