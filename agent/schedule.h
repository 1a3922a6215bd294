/*
 * When windows close, and what times they carry. It reads no clock and sets no timer.
 *
 * Windows end on wall-clock multiples of the interval, and each starts where the last one ended.
 * The first is shortened to reach a boundary. Timing is by the monotonic clock, so a step of the
 * wall clock never closes a window early:
 *
 * - After a step forward or a suspend, the next window starts at the new time, leaving a gap.
 * - After a step back, the stamps carry on from where they were, and windows run 1% long until
 *   the wall clock has caught up. Beyond SCHEDULE_MAX_LEAD_NS, servers would refuse such stamps,
 *   so they follow the clock; only then can a window cover the same times as an earlier one.
 */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#define SCHEDULE_MAX_LEAD_NS (300 * NS_PER_SEC)

struct schedule_now {
	uint64_t unix_ns, mono_ns;
};

struct schedule_window {
	uint64_t time_ns, duration_ns;
};

struct schedule {
	uint64_t interval_ns;
	uint64_t start_unix_ns, end_unix_ns; /* the stamps of the open window */
	uint64_t due_mono_ns; /* call schedule_close() at this CLOCK_MONOTONIC time */
};

/* Opens the first window. */
void schedule_init(struct schedule *schedule, uint64_t interval_ns, struct schedule_now now);
/* Has the open window run to the next boundary, if its own went by while it could not be closed. */
void schedule_skip_missed(struct schedule *schedule, uint64_t now_mono_ns);
/* Closes the open window, once it is due, and opens the next. A late call gives one long window. */
struct schedule_window schedule_close(struct schedule *schedule, struct schedule_now now);
/* The last window, which ends now. Its duration is at least a millisecond. */
struct schedule_window schedule_finish(const struct schedule *schedule, struct schedule_now now);
