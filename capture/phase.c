#include "capture/phase.h"

#include "base/clock.h"
#include "base/random.h"

#define SWEEP_SECONDS 10
#define SWEEP_NS (SWEEP_SECONDS * NS_PER_SEC)

uint64_t phase_period_ns(uint64_t frequency_hz)
{
	return SWEEP_NS / (frequency_hz * SWEEP_SECONDS + 1);
}

void phase_init(struct phase *phase, uint64_t period_ns, uint64_t now_ns)
{
	*phase = (struct phase){ .period_ns = period_ns,
				 .standby_ns = now_ns + SWEEP_NS - random_u64() % period_ns,
				 .take_over_ns = now_ns + SWEEP_NS };
}

uint64_t phase_due_ns(const struct phase *phase)
{
	return phase->standby_ns ?: phase->take_over_ns;
}

enum phase_step phase_next_step(struct phase *phase, uint64_t now_ns)
{
	if (now_ns < phase_due_ns(phase))
		return PHASE_WAIT;
	if (!phase->standby_ns) {
		phase_init(phase, phase->period_ns, now_ns);
		return PHASE_TAKE_OVER;
	}
	/* However late we are, the new clocks keep their random lead. */
	phase->take_over_ns += now_ns - phase->standby_ns;
	phase->standby_ns = 0;
	return PHASE_START_STANDBY;
}
