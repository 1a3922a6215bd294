#include <glob.h>

/* The uploader is never run here, so nothing is sent. */
#include "agent/delivery/outbox.h"
#include "base/clock.h"
#include "base/log.h"
#include "tests/unit/check.h"
#include "tests/unit/sample_profile.h"

#define SEC NS_PER_SEC

static struct outbox outbox;
static struct uploader *uploader;
static struct error err;

static void replace_uploader(void)
{
	const struct uploader_options options = { .url = "http://127.0.0.1:1" };

	uploader_free(uploader);
	CHECK_EQ(uploader_new(&options, &(struct uploader_hooks){ 0 }, &uploader, &err), 0);
}

static void start(void)
{
	const struct store_limits roomy = { UINT64_MAX, UINT64_MAX };

	log_set_level(LOG_LEVEL_ERROR);
	CHECK_EQ(store_open(check_tmp_dir(), roomy, &outbox.store, &err), 0);
	outbox.pace = (struct outbox_pace){ .turn_ns = 3 * SEC, .backlog_gap_ns = 5 * SEC };
	replace_uploader();
}

static struct stored_window newest;

static void store_one(uint64_t age_sec)
{
	struct profile *profile = sample_profile_new(PROFILE_CPU, clock_unix_ns() - age_sec * SEC);

	stored_window_fini(&newest);
	stored_window_add_profiles(&newest, &profile, 1);
	CHECK_EQ(store_append(outbox.store, &newest, true, &err), 0);
}

/* As if the uploader had sent window @id, which is all that it has. */
static void finish(uint64_t id)
{
	CHECK(uploader_has_window(uploader, id));
	CHECK_EQ(uploader_get_load(uploader).windows, 1);
	outbox_settle(&outbox, id, false);
	replace_uploader();
}

TEST(outbox_spreads_a_fleet_over_the_interval)
{
	int in_second[10] = { 0 };

	for (uint64_t host = 0; host < 10000; host++)
		in_second[outbox_pace_of(host, 10 * SEC, 2).turn_ns / SEC]++;
	for (int i = 0; i < 10; i++)
		CHECK(in_second[i] > 850 && in_second[i] < 1150);
	CHECK_EQ(outbox_pace_of(1, 10 * SEC, 2).backlog_gap_ns, 5 * SEC);
}

TEST(outbox_holds_a_fresh_window_for_its_turn_except_at_shutdown)
{
	start();
	store_one(10);
	outbox_add_fresh(&outbox, uploader, &newest, 0);
	CHECK_EQ(outbox_feed(&outbox, uploader, SEC), 3 * SEC);
	CHECK(!uploader_has_window(uploader, 1));
	outbox_feed(&outbox, uploader, 3 * SEC);
	finish(1);

	store_one(0);
	outbox_add_fresh(&outbox, uploader, &newest, 10 * SEC);
	outbox_hurry(&outbox);
	outbox_feed(&outbox, uploader, 10 * SEC);
	finish(2);
}

TEST(outbox_sends_a_fresh_window_without_reading_its_file)
{
	glob_t files;

	start();
	store_one(0);
	outbox_add_fresh(&outbox, uploader, &newest, 0);
	CHECK_EQ(chdir(check_tmp_dir()), 0);
	CHECK_EQ(glob("windows/*.unsent", 0, NULL, &files), 0);
	CHECK_EQ(unlink(files.gl_pathv[0]), 0);
	globfree(&files);
	outbox_feed(&outbox, uploader, 3 * SEC);
	CHECK(uploader_get_load(uploader).requests > 0);
	finish(1);
	CHECK_EQ(outbox.nr_given_up, 0);
}

TEST(outbox_sends_the_fresh_window_and_then_the_backlog_at_its_rate)
{
	start();
	store_one(7200); /* whether that is too old is for the server to say */
	store_one(20);
	store_one(10);
	outbox_add_fresh(&outbox, uploader, &newest, 0);
	outbox_feed(&outbox, uploader, 3 * SEC);
	finish(3);
	outbox_feed(&outbox, uploader, 3 * SEC);
	finish(1);
	CHECK_EQ(outbox_feed(&outbox, uploader, 4 * SEC), 8 * SEC);
	CHECK(!uploader_has_window(uploader, 2));
	outbox_feed(&outbox, uploader, 8 * SEC);
	finish(2);
	CHECK_EQ(outbox.nr_given_up, 0);
}

TEST(outbox_keeps_one_window_in_memory_however_long_the_outage)
{
	start();
	for (uint64_t i = 0; i < 200; i++) {
		store_one(0);
		outbox_add_fresh(&outbox, uploader, &newest, 10 * i * SEC);
		outbox_feed(&outbox, uploader, (10 * i + 3) * SEC);
		CHECK_EQ(uploader_get_load(uploader).windows, 1);
	}
	CHECK_EQ(store_get_stats(outbox.store).unsent, 200);
}

TEST(outbox_takes_the_backlog_in_rotation_when_a_window_keeps_failing)
{
	const uint64_t order[] = { 1, 2, 3, 1, 2 };

	start();
	for (int i = 0; i < 3; i++)
		store_one(10);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		outbox_feed(&outbox, uploader, 5 * i * SEC);
		CHECK(uploader_has_window(uploader, order[i]));
		CHECK_EQ(uploader_get_load(uploader).windows, 1);
		replace_uploader();
	}
}
