#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/store.h"
#include "tests/unit/check.h"
#include "tests/unit/sample_profile.h"

#define FIXTURE "tests/fixtures/format-1.window"
#define STACKS "app;main;work 3\ndb;main;read_[k] 2\n"
#define FIRST_FILE "state/windows/0000000001-10000000000-10000000000"

static const struct store_limits roomy = { UINT64_MAX, UINT64_MAX };
static struct error err;

static struct store *open_store(struct store_limits limits)
{
	struct store *store = NULL;

	CHECK_EQ(chdir(check_tmp_dir()), 0);
	CHECK_EQ(store_open("state", limits, &store, &err), 0);
	return store;
}

static int append(struct store *store, uint64_t time_sec, bool unsent)
{
	struct profile *profile = sample_profile_new(PROFILE_CPU, time_sec * NS_PER_SEC);
	AUTO(stored_window) struct stored_window window = { 0 };

	stored_window_add_profiles(&window, &profile, 1);
	labels_set(&window.labels, "env", "prod");
	return store_append(store, &window, unsent, &err);
}

static int decode(const uint8_t *data, size_t len)
{
	AUTO(stored_window) struct stored_window window = { 0 };

	return stored_window_decode(data, len, &window, &err);
}

static void add_checksum(struct bytes *file)
{
	uint32_t checksum = (uint32_t)crc32_z(0, file->items, file->len);

	vec_append(file, &checksum, sizeof(checksum));
}

TEST(window_of_format_1_stays_readable)
{
	AUTO(stored_window) struct stored_window window = { 0 };
	AUTO(bytes) struct bytes file = { 0 };

	CHECK_EQ(file_read(AT_FDCWD, FIXTURE, 1 << 20, &file, &err), 0);
	CHECK_EQ(stored_window_decode(file.items, file.len, &window, &err), 0);
	CHECK_EQ(window.time_ns, 1700000000 * NS_PER_SEC);
	CHECK_EQ(window.duration_ns, 10 * NS_PER_SEC);
	CHECK_STR(labels_get(&window.labels, "env"), "prod");
	CHECK_EQ(window.profiles.len, 2);
	CHECK_EQ(window.profiles.items[1]->kind, PROFILE_MEMORY);
	CHECK_STR(sample_profile_folded(window.profiles.items[0]), STACKS);
}

TEST(window_damage_is_always_detected)
{
	AUTO(bytes) struct bytes file = { 0 };

	CHECK_EQ(file_read(AT_FDCWD, FIXTURE, 1 << 20, &file, &err), 0);
	for (size_t i = 0; i < file.len; i++) {
		CHECK_EQ(decode(file.items, i), -EBADMSG);
		file.items[i] ^= 0x10;
		CHECK_EQ(decode(file.items, file.len), -EBADMSG);
		file.items[i] ^= 0x10;
	}
}

TEST(window_skips_unknown_records_and_refuses_unknown_versions)
{
	const uint8_t record[] = { 99, 0, 0, 0, /* length */ 1, 0, 0, 0, 'x' };
	AUTO(bytes) struct bytes file = { 0 };

	CHECK_EQ(file_read(AT_FDCWD, FIXTURE, 1 << 20, &file, &err), 0);
	file.len -= 4;
	vec_append(&file, record, sizeof(record));
	add_checksum(&file);
	CHECK_EQ(decode(file.items, file.len), 0);
	file.len -= 5;
	add_checksum(&file);
	CHECK_EQ(decode(file.items, file.len), -EBADMSG);
	file.len -= 4;
	file.items[8] = 2;
	add_checksum(&file);
	CHECK_EQ(decode(file.items, file.len), -ENOTSUP);
}

TEST(store_remembers_what_is_unsent_and_keeps_it_private)
{
	AUTO(stored_window) struct stored_window window = { 0 };
	struct stat st;

	umask(0);

	AUTO(store) struct store *store = open_store(roomy);

	CHECK_EQ(append(store, 10, true), 0);
	CHECK_EQ(append(store, 10, true), 0);
	CHECK_EQ(store_settle(store, 1, &err), 0);
	CHECK(stat(FIRST_FILE ".window", &st) == 0 && (st.st_mode & 0777) == 0640);
	CHECK(stat("state/windows", &st) == 0 && (st.st_mode & 0777) == 0750);
	CHECK_EQ(close(creat(FIRST_FILE ".window.bak", 0600)), 0);
	store_free(store);

	store = open_store(roomy);
	CHECK_EQ(store_count(store), 2);
	CHECK(!store_entry(store, 0).unsent && store_entry(store, 1).unsent);
	CHECK_EQ(store_load(store, 2, &window, &err), 0);
	CHECK_STR(sample_profile_folded(window.profiles.items[0]), STACKS);
	CHECK_EQ(append(store, 5, false), 0);
	CHECK_EQ(store_entry(store, 2).id, 3);
}

TEST(store_drops_the_oldest_at_either_limit)
{
	AUTO(store)
	struct store *store = open_store((struct store_limits){ 12288, 60 * NS_PER_SEC });

	for (uint64_t time_sec = 10; time_sec <= 50; time_sec += 10)
		CHECK_EQ(append(store, time_sec, true), 0);
	CHECK_EQ(store_count(store), 3);
	CHECK_EQ(store_get_stats(store).evicted_unsent, 2);
	CHECK(access(FIRST_FILE ".unsent", F_OK) < 0);
	CHECK_EQ(append(store, 105, true), 0);
	CHECK_EQ(store_count(store), 2);
	CHECK_EQ(store_entry(store, 0).time_ns, 50 * NS_PER_SEC);
}

TEST(store_holds_an_unsent_window_that_the_disk_refuses)
{
	AUTO(store) struct store *store = open_store(roomy);
	AUTO(stored_window) struct stored_window window = { 0 };

	CHECK_EQ(mkdir("state/windows/incomplete", 0700), 0);
	CHECK_EQ(append(store, 10, true), -EEXIST);
	CHECK_CONTAINS(err.text, "write a window to state/windows");
	CHECK_EQ(store_load(store, 1, &window, &err), 0);
	CHECK_EQ(store_settle(store, 1, &err), 0);
	CHECK_EQ(store_count(store), 0);
}

TEST(store_drops_what_was_sent_before_what_was_not)
{
	AUTO(store) struct store *store = open_store((struct store_limits){ 12288, UINT64_MAX });

	CHECK_EQ(append(store, 10, true), 0);
	for (uint64_t time_sec = 20; time_sec <= 50; time_sec += 10)
		CHECK_EQ(append(store, time_sec, false), 0);
	CHECK_EQ(store_count(store), 3);
	CHECK(store_is_unsent(store, 1));
	CHECK_EQ(store_entry(store, 1).id, 4);
}

TEST(store_writes_what_it_held_once_the_disk_recovers)
{
	AUTO(store) struct store *store = open_store(roomy);

	CHECK_EQ(mkdir("state/windows/incomplete", 0700), 0);
	CHECK_EQ(append(store, 10, true), -EEXIST);
	CHECK(store_get_stats(store).degraded && store_get_stats(store).memory_bytes);
	CHECK_EQ(rmdir("state/windows/incomplete"), 0);
	CHECK_EQ(append(store, 20, true), 0);
	CHECK(!store_get_stats(store).degraded && !store_get_stats(store).memory_bytes);
	CHECK_EQ(access(FIRST_FILE ".unsent", F_OK), 0);
}

TEST(store_tells_apart_two_files_with_one_id)
{
	AUTO(store) struct store *store = open_store(roomy);

	CHECK_EQ(append(store, 10, true), 0);
	CHECK_EQ(link(FIRST_FILE ".unsent", "state/windows/0000000001-5-5.unsent"), 0);
	store_free(store);
	store = open_store(roomy);
	for (size_t i = 0; i < 2; i++)
		CHECK_EQ(store_settle(store, store_entry(store, i).id, &err), 0);
	CHECK_EQ(store_get_stats(store).unsent, 0);
	CHECK_EQ(access("state/windows/0000000001-5-5.window", F_OK), 0);
}

TEST(store_refuses_a_second_process)
{
	AUTO(store) struct store *store = open_store(roomy);
	pid_t child = fork();
	int status = 1;

	if (child == 0) {
		struct store *second = NULL;

		CHECK_EQ(store_open("state", roomy, &second, &err), -EBUSY);
		CHECK_CONTAINS(err.text, "another smolder (pid ");
		_exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

TEST(store_makes_again_whichever_part_is_deleted)
{
	AUTO(store) struct store *store = open_store(roomy);

	CHECK_EQ(append(store, 10, true), 0);
	CHECK_EQ(unlink("state/lock"), 0);
	CHECK_EQ(append(store, 20, false), 0);
	CHECK_EQ(access("state/lock", F_OK), 0);
	CHECK_EQ(store_count(store), 2);

	CHECK_EQ(unlink(FIRST_FILE ".unsent"), 0);
	CHECK_EQ(append(store, 30, false), 0);
	CHECK_EQ(store_count(store), 2);

	CHECK_EQ(rename("state", "elsewhere"), 0);
	CHECK_EQ(append(store, 40, false), 0);
	CHECK_EQ(access("state/windows/0000000004-40000000000-10000000000.window", F_OK), 0);

	struct store_stats stats = store_get_stats(store);

	CHECK(stats.nr_remade == 2 && stats.vanished == 3 && stats.vanished_unsent == 1);
	CHECK(stats.bytes == 4096 && !stats.unsent && !stats.homeless);
}
