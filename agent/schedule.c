#include "agent/schedule.h"

/* A start this near a boundary is stamped as the boundary, which spares a sliver of a window. */
#define START_JITTER_NS (20 * NS_PER_MS)
/* The two clocks are not read at one instant: a smaller difference between them is not a step. */
#define STEP_NS (100 * NS_PER_MS)
/* A close this late, or half an interval if that is less, still counts as on time. */
#define MAX_LATE_NS NS_PER_SEC
#define CATCH_UP_DIVISOR 100

static uint64_t snap_to_boundary(uint64_t unix_ns, uint64_t interval_ns)
{
	uint64_t nudged = unix_ns + START_JITTER_NS;
	uint64_t boundary = nudged - nudged % interval_ns;

	return boundary + START_JITTER_NS >= unix_ns ? boundary : unix_ns;
}

static uint64_t next_boundary(uint64_t unix_ns, uint64_t interval_ns)
{
	return unix_ns - unix_ns % interval_ns + interval_ns;
}

/* Opens a window at the wall clock's time, whatever came before. */
static void restart(struct schedule *s, struct schedule_now now)
{
	s->start_unix_ns = snap_to_boundary(now.unix_ns, s->interval_ns);
	s->end_unix_ns = next_boundary(s->start_unix_ns, s->interval_ns);
	s->due_mono_ns = now.mono_ns + (s->end_unix_ns - now.unix_ns);
}

/* What the wall clock would read if it agreed with the stamps and had not stepped. */
static uint64_t stamp_at(const struct schedule *s, uint64_t mono_ns)
{
	return s->end_unix_ns + (mono_ns - s->due_mono_ns);
}

void schedule_init(struct schedule *schedule, uint64_t interval_ns, struct schedule_now now)
{
	schedule->interval_ns = interval_ns;
	restart(schedule, now);
}

void schedule_skip_missed(struct schedule *s, uint64_t now_mono_ns)
{
	while (s->due_mono_ns <= now_mono_ns) {
		s->end_unix_ns += s->interval_ns;
		s->due_mono_ns += s->interval_ns;
	}
}

struct schedule_window schedule_close(struct schedule *s, struct schedule_now now)
{
	uint64_t stamp_ns = stamp_at(s, now.mono_ns);
	uint64_t end_ns = s->end_unix_ns;

	if (stamp_ns > end_ns + MIN(MAX_LATE_NS, s->interval_ns / 2))
		end_ns = snap_to_boundary(stamp_ns, s->interval_ns);

	struct schedule_window closed = { s->start_unix_ns, end_ns - s->start_unix_ns };
	int64_t lead_ns = (int64_t)(stamp_ns - now.unix_ns);

	if ((lead_ns < -(int64_t)STEP_NS && now.unix_ns > end_ns + START_JITTER_NS) ||
	    lead_ns > (int64_t)SCHEDULE_MAX_LEAD_NS) {
		restart(s, now);
		return closed;
	}

	int64_t max_change_ns = (int64_t)(s->interval_ns / CATCH_UP_DIVISOR);

	s->start_unix_ns = end_ns;
	s->end_unix_ns = next_boundary(end_ns, s->interval_ns);
	s->due_mono_ns = now.mono_ns + (s->end_unix_ns - stamp_ns) +
			 (uint64_t)MAX(MIN(lead_ns, max_change_ns), -max_change_ns);
	return closed;
}

struct schedule_window schedule_finish(const struct schedule *s, struct schedule_now now)
{
	int64_t duration_ns = (int64_t)(stamp_at(s, now.mono_ns) - s->start_unix_ns);

	return (struct schedule_window){ s->start_unix_ns,
					 (uint64_t)MAX(duration_ns, (int64_t)NS_PER_MS) };
}
