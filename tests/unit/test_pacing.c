#include "tests/unit/check.h"
#include "uploader/pacing.h"

static struct pacing pacing;
static struct pacing_record record;

static void start(uint64_t seed)
{
	pacing_init(&pacing, 32, seed);
	record = pacing_new_record(&pacing);
}

static uint64_t next_start_ns(void)
{
	return pacing_next_start_ns(&pacing, 0, true);
}

TEST(pacing_backs_off_and_gives_up_nothing_in_an_outage)
{
	for (enum pacing_failure failure = 0; failure <= PACING_MISDIRECTED; failure++) {
		uint64_t now_ns = 0, most_ns = 500 * NS_PER_MS;

		start(failure);
		for (int i = 0; i < 100; i++) {
			CHECK(pacing_failed(&pacing, &record, failure, 0, now_ns));
			CHECK(next_start_ns() - now_ns >= most_ns / 2);
			CHECK(next_start_ns() - now_ns <= most_ns);
			now_ns = next_start_ns();
			pacing_started(&pacing, now_ns);
			most_ns = MIN(2 * most_ns, PACING_MAX_BACKOFF_NS);
		}
	}
}

TEST(pacing_spreads_hosts_that_are_told_the_same_time)
{
	uint64_t earliest_ns = UINT64_MAX, latest_ns = 0;

	for (uint64_t host = 0; host < 100; host++) {
		start(host << 32);
		CHECK(pacing_failed(&pacing, &record, PACING_THROTTLED, 20 * NS_PER_SEC, 0));
		pacing_answered(&pacing, true);
		earliest_ns = MIN(earliest_ns, next_start_ns());
		latest_ns = MAX(latest_ns, next_start_ns());
	}
	CHECK(earliest_ns >= 20 * NS_PER_SEC && latest_ns <= 25 * NS_PER_SEC);
	CHECK(latest_ns - earliest_ns > 4 * NS_PER_SEC);
}

TEST(pacing_gives_up_a_poisoned_request_without_pausing_the_rest)
{
	start(0);
	for (int tries = 1; tries <= PACING_MAX_STRIKES; tries++) {
		pacing_answered(&pacing, true);
		CHECK_EQ(pacing_failed(&pacing, &record, PACING_FAILED, 0, 0),
			 tries < PACING_MAX_STRIKES);
		CHECK_EQ(next_start_ns(), 0);
		CHECK(record.next_try_ns > 0);
	}
}

TEST(pacing_blames_no_request_when_the_server_fails_most)
{
	start(0);
	for (int i = 0; i < 100; i++) {
		for (int j = 0; j < 4; j++) {
			struct pacing_record other = pacing_new_record(&pacing);

			pacing_failed(&pacing, &other, PACING_THROTTLED, 0, 0);
		}
		pacing_answered(&pacing, true);
		CHECK(pacing_failed(&pacing, &record, PACING_THROTTLED, 0, 0));
	}
}

TEST(pacing_keeps_room_for_fresh_requests_and_halves_it_when_throttled)
{
	start(0);
	CHECK_EQ(pacing_next_start_ns(&pacing, 24, false), UINT64_MAX);
	CHECK_EQ(pacing_next_start_ns(&pacing, 31, true), 0);
	CHECK_EQ(pacing_next_start_ns(&pacing, 32, true), UINT64_MAX);
	pacing_failed(&pacing, &record, PACING_THROTTLED, 0, 0);
	pacing_answered(&pacing, true);
	CHECK(pacing_next_start_ns(&pacing, 16, true) <= 500 * NS_PER_MS);
	CHECK_EQ(pacing_next_start_ns(&pacing, 17, true), UINT64_MAX);
}

TEST(pacing_leaves_full_room_after_a_request_fails_ahead_of_the_rest)
{
	start(0);
	pacing_failed(&pacing, &record, PACING_FAILED, 0, 0);
	pacing_answered(&pacing, true);
	CHECK_EQ(pacing_next_start_ns(&pacing, 31, true), 0);
}

TEST(pacing_notices_an_outage_that_begins_partway_through_a_window)
{
	start(0);
	pacing_answered(&pacing, true);
	for (int i = 0; i < 8; i++) {
		struct pacing_record each = record;

		CHECK(!pacing_is_paused(&pacing));
		pacing_failed(&pacing, &each, PACING_UNAVAILABLE, 0, 0);
	}
	CHECK(pacing_is_paused(&pacing));
}
