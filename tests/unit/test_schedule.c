#include "agent/schedule.h"
#include "tests/unit/check.h"

#define INTERVAL (10 * NS_PER_SEC)
#define BOUNDARY (1700000000 * NS_PER_SEC)

static struct schedule schedule;
static struct schedule_now now;

static void start_at(uint64_t unix_ns)
{
	now = (struct schedule_now){ unix_ns, 5 * NS_PER_MS };
	schedule_init(&schedule, INTERVAL, now);
}

static void pass(uint64_t ns)
{
	now.unix_ns += ns;
	now.mono_ns += ns;
}

static struct schedule_window close_late_by(uint64_t late_ns)
{
	CHECK(schedule.due_mono_ns > now.mono_ns);
	pass(schedule.due_mono_ns - now.mono_ns + late_ns);
	return schedule_close(&schedule, now);
}

TEST(schedule_windows_meet_on_multiples_without_drift)
{
	start_at(BOUNDARY - 3 * NS_PER_SEC);
	CHECK_EQ(close_late_by(0).duration_ns, 3 * NS_PER_SEC);
	for (uint64_t i = 0; i < 1000; i++) {
		struct schedule_window window = close_late_by(check_random() % NS_PER_SEC);

		CHECK_EQ(window.time_ns, BOUNDARY + i * INTERVAL);
		CHECK_EQ(window.duration_ns, INTERVAL);
	}
	close_late_by(0);
	CHECK_EQ(now.unix_ns, BOUNDARY + 1001 * INTERVAL);
	CHECK_EQ(schedule_finish(&schedule, now).duration_ns, NS_PER_MS);
	pass(4 * NS_PER_SEC);
	CHECK_EQ(schedule_finish(&schedule, now).time_ns, BOUNDARY + 1001 * INTERVAL);
	CHECK_EQ(schedule_finish(&schedule, now).duration_ns, 4 * NS_PER_SEC);
}

TEST(schedule_stamps_a_start_near_a_boundary_as_the_boundary)
{
	start_at(BOUNDARY - NS_PER_MS);
	CHECK_EQ(schedule_finish(&schedule, now).duration_ns, NS_PER_MS);
	CHECK_EQ(close_late_by(0).duration_ns, INTERVAL);
	start_at(BOUNDARY + NS_PER_MS);
	CHECK_EQ(close_late_by(0).time_ns, BOUNDARY);
}

TEST(schedule_gives_one_long_window_after_a_stall)
{
	start_at(BOUNDARY);
	CHECK_EQ(close_late_by(33 * NS_PER_SEC).duration_ns, 43 * NS_PER_SEC);

	struct schedule_window next = close_late_by(0);

	CHECK_EQ(next.time_ns, BOUNDARY + 43 * NS_PER_SEC);
	CHECK_EQ(next.duration_ns, 7 * NS_PER_SEC);
}

TEST(schedule_leaves_a_gap_for_a_suspend)
{
	start_at(BOUNDARY);
	now.unix_ns += 3604 * NS_PER_SEC;
	CHECK_EQ(close_late_by(0).duration_ns, INTERVAL);

	struct schedule_window next = close_late_by(0);

	CHECK_EQ(next.time_ns, BOUNDARY + 3614 * NS_PER_SEC);
	CHECK_EQ(next.duration_ns, 6 * NS_PER_SEC);
}

TEST(schedule_absorbs_a_step_back_without_overlap)
{
	start_at(BOUNDARY);
	now.unix_ns -= 25 * NS_PER_SEC;
	for (uint64_t i = 0; i < 260; i++) {
		uint64_t opened_ns = now.mono_ns;

		CHECK_EQ(close_late_by(0).time_ns, BOUNDARY + i * INTERVAL);
		CHECK(now.mono_ns - opened_ns >= INTERVAL &&
		      now.mono_ns - opened_ns <= INTERVAL * 101 / 100);
	}
	CHECK_EQ(now.unix_ns, BOUNDARY + 260 * INTERVAL);
}

TEST(schedule_follows_a_clock_that_was_far_ahead)
{
	start_at(BOUNDARY);
	now.unix_ns -= 8640 * INTERVAL;
	close_late_by(0);
	CHECK_EQ(close_late_by(0).time_ns, BOUNDARY - 8639 * INTERVAL);
}

TEST(schedule_first_window_is_no_shorter_than_a_slow_start)
{
	start_at(BOUNDARY - 150 * NS_PER_MS);
	pass(500 * NS_PER_MS);
	schedule_skip_missed(&schedule, now.mono_ns);

	struct schedule_window first = close_late_by(0);

	CHECK(first.time_ns == BOUNDARY - 150 * NS_PER_MS);
	CHECK(first.duration_ns == INTERVAL + 150 * NS_PER_MS);
}
