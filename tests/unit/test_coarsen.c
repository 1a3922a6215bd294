#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "profile/thin.h"
#include "store/coarsen.h"
#include "store/history.h"
#include "tests/unit/check.h"
#include "tests/unit/sample_profile.h"

#define WINDOW_NS (10 * NS_PER_SEC)
#define DAY_NS (86400 * NS_PER_SEC)
#define BLOCK 4096

static struct error err;

static struct store *open_store(uint64_t blocks)
{
	struct store *store = NULL;

	CHECK_EQ(chdir(check_tmp_dir()), 0);
	CHECK_EQ(store_open(".", (struct store_limits){ blocks * BLOCK, DAY_NS }, &store, &err), 0);
	return store;
}

static void append(struct store *store, uint64_t number, bool unsent)
{
	struct profile *profiles[] = { sample_profile_new(PROFILE_CPU, number * WINDOW_NS),
				       sample_profile_new(PROFILE_MEMORY, number * WINDOW_NS) };
	AUTO(stored_window) struct stored_window window = { 0 };

	stored_window_add_profiles(&window, profiles, ARRAY_SIZE(profiles));
	CHECK_EQ(store_append(store, &window, unsent, &err), 0);
	coarsen_store(store);
}

/*
 * Returns how many samples a reader finds. The windows must leave no gap, and each the same heap.
 */
static int64_t read_all(void)
{
	AUTO(history) struct history history = {};
	uint64_t time_ns = WINDOW_NS;
	int64_t total = 0;

	CHECK_EQ(history_open(&history, ".", &err), 0);
	vec_for_each(entry, &history.entries) {
		AUTO(stored_window) struct stored_window window = { 0 };

		CHECK_EQ(history_load(&history, *entry, &window, &err), 0);
		CHECK_EQ(window.time_ns, time_ns);
		CHECK_EQ(profile_total(window.profiles.items[1], 3), 5);
		time_ns += window.duration_ns;
		total += profile_total(window.profiles.items[0], 0);
	}
	return total;
}

TEST(coarsen_keeps_every_sample_and_the_latest_detail_in_a_tenth_of_the_room)
{
	AUTO(store) struct store *store = open_store(40);

	for (uint64_t number = 1; number <= 400; number++)
		append(store, number, number == 7);
	CHECK_EQ(read_all(), 400 * 5);
	CHECK(store_is_unsent(store, 7));
	CHECK_EQ(store_entry(store, store_count(store) - 3).duration_ns, WINDOW_NS);
}

TEST(coarsen_waits_for_readers_and_passes_over_a_damaged_window)
{
	AUTO(store) struct store *store = open_store(40);
	AUTO(history) struct history history = {};

	log_set_level(LOG_LEVEL_ERROR);
	CHECK_EQ(history_open(&history, ".", &err), 0);
	for (uint64_t number = 1; number <= 35; number++)
		append(store, number, false);
	CHECK_EQ(store_count(store), 35);
	history_fini(&history);
	CHECK_EQ(truncate("windows/0000000002-20000000000-10000000000.window", 99), 0);
	append(store, 36, false);
	append(store, 37, false);
	CHECK(store_count(store) < 35);
	CHECK_EQ(store_entry(store, 1).id, 2);
}

TEST(coarsen_cut_short_by_a_crash_counts_nothing_twice)
{
	AUTO(store) struct store *store = open_store(40);
	const char *first = "windows/0000000001-10000000000-10000000000.window";

	for (uint64_t number = 1; number <= 30; number++)
		append(store, number, false);
	CHECK_EQ(link(first, "saved"), 0);
	append(store, 31, false);

	struct store_entry merged = store_entry(store, 0), merging = merged;

	merging.merges_from = 1;
	CHECK(merged.id > 1 && rename("saved", first) == 0 && chdir("windows") == 0);
	CHECK(rename(store_name_of(merged).text, store_name_of(merging).text) == 0 &&
	      chdir("..") == 0);
	CHECK_EQ(read_all(), 31 * 5);
	store_free(store);
	store = open_store(40);
	CHECK(access(first, F_OK) < 0 && !store_entry(store, 0).merges_from);
	CHECK_EQ(read_all(), 31 * 5);
}

TEST(coarsen_drops_the_labels_that_differ_for_each_request)
{
	AUTO(store) struct store *store = open_store(80);
	AUTO(stored_window) struct stored_window merged = { 0 };
	const int64_t values[] = { 1, 1 };

	for (uint64_t number = 1; number <= 2; number++) {
		struct profile *profile = sample_profile_new(PROFILE_CPU, number * WINDOW_NS);
		AUTO(stored_window) struct stored_window window = { 0 };
		uint32_t frame = profile_add_frame(profile, 0, "serve");

		for (uint64_t i = 0; i < COARSEN_MAX_SAMPLES; i++) {
			char id[17];

			snprintf(id, sizeof(id), "%016" PRIx64, 2 * i + number);

			const struct profile_label labels[] = {
				profile_label_str(profile, "tenant", "big"),
				profile_label_str(profile, i % 2 ? PROFILE_LABEL_SPAN : "user", id),
				profile_label_str(profile, PROFILE_LABEL_LOCAL, "user"),
			};

			profile_add_sample(
				profile, &(struct profile_sample){ &frame, 1, labels, 3, values });
		}
		stored_window_add_profiles(&window, &profile, 1);
		CHECK_EQ(store_append(store, &window, false, &err), 0);
	}
	for (uint64_t number = 3; store_entry(store, 0).duration_ns == WINDOW_NS; number++) {
		CHECK(number < 80);
		append(store, number, false);
	}
	CHECK_EQ(store_load(store, store_entry(store, 0).id, &merged, &err), 0);

	const struct profile *profile = merged.profiles.items[0];
	int64_t of_tenant = 0;

	CHECK(profile_nr_samples(profile) < 10);
	for (size_t i = 0; i < profile_nr_samples(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		of_tenant +=
			profile_sample_label(profile, &sample, "tenant") ? sample.values[0] : 0;
	}
	CHECK_EQ(of_tenant, 2 * COARSEN_MAX_SAMPLES);
}

TEST(thin_keeps_the_interpreted_function_that_a_leaf_is_charged_to)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);
	const struct profile_mapping jit = { .filename = profile_add_string(profile,
									    PROFILE_JIT_MAPPING) };
	uint32_t mapping = profile_add_mapping(profile, &jit, 0);
	const uint32_t stack[] = { profile_add_frame(profile, 0, "memcpy"),
				   profile_add_frame(profile, mapping, "java.util.Arrays.copyOf()"),
				   profile_add_frame(profile, mapping, "shop.Cart.add()"),
				   profile_add_frame(profile, mapping, "shop.Main.main()") };

	profile_add_sample(profile, &(struct profile_sample){ stack, ARRAY_SIZE(stack),
							      .values = (int64_t[]){ 1, 1 } });

	AUTO(profile) struct profile *thin = profile_thin(profile, 0, NULL);

	CHECK_STR(sample_profile_folded(thin), "[coarsened];shop.Cart.add();memcpy 1\n");
}

TEST(thin_keeps_the_heaviest_stacks_and_every_self_value)
{
	AUTO(profile) struct profile *profile = profile_new(PROFILE_CPU);

	sample_profile_add(profile, "app", 1, "main a leaf", 1);
	sample_profile_add(profile, "app", 2, "main b outer+leaf", 2);
	sample_profile_add(profile, "app", 3, "main hot", 50);
	sample_profile_add(profile, "db", 4, "main k:read", 4);

	AUTO(profile)
	struct profile *thin = profile_thin(profile, 1, (const char *[]){ "pid", NULL });

	CHECK_STR(sample_profile_folded(thin),
		  "app;[coarsened];leaf 3\napp;main;hot 50\ndb;[coarsened];read_[k] 4\n");
}
