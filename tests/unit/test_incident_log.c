#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "store/history.h"
#include "store/incident_log.h"
#include "tests/unit/check.h"

#define MINUTE_NS (60 * NS_PER_SEC)
#define DAY_NS (MINUTE_NS * 60 * 24)
#define NR_WINDOWS 20

struct fixture {
	const char *dir;
	struct store *store;
	uint64_t now_ns;
};

static void cleanup_fixture(struct fixture *f)
{
	store_free(f->store);
}

/* A store with a window of one block for each of the last twenty minutes. */
static struct fixture open_store(uint64_t bytes)
{
	struct fixture f = { check_tmp_dir(), .now_ns = clock_unix_ns() };
	struct error err;

	log_set_level(LOG_LEVEL_ERROR);
	CHECK_EQ(store_open(f.dir, (struct store_limits){ bytes, DAY_NS }, &f.store, &err), 0);
	for (uint64_t age = NR_WINDOWS; age; age--) {
		AUTO(stored_window)
		struct stored_window window = { f.now_ns - age * MINUTE_NS, MINUTE_NS };

		vec_push(&window.profiles, profile_new(PROFILE_CPU));
		CHECK_EQ(store_append(f.store, &window, age == 1, &err), 0);
	}
	return f;
}

static struct incident new_crash(const struct fixture *f, const char *service, int function)
{
	struct incident incident = { .time_ns = f->now_ns - NS_PER_SEC,
				     .count = 1,
				     .last_ns = f->now_ns - NS_PER_SEC,
				     .cause = xstrdup("SIGSEGV"),
				     .function = xasprintf("f%d", function) };

	labels_set(&incident.labels, PROFILE_LABEL_SERVICE, service);
	return incident;
}

static size_t add(const struct fixture *f, struct incident incident)
{
	AUTO(incidents) struct incidents one = {};

	vec_push(&one, incident);
	return incident_log_add(f->dir, f->store, &one);
}

static size_t crash(const struct fixture *f, const char *service, int function)
{
	return add(f, new_crash(f, service, function));
}

static struct incidents list(const struct fixture *f)
{
	struct incidents all = {};
	struct error err;

	CHECK_EQ(incidents_list(f->dir, &all, &err), 0);
	return all;
}

static size_t count_windows(const struct fixture *f, uint64_t id)
{
	AUTO(free) char *path = incident_path(f->dir, id);
	AUTO(history) struct history history = {};
	struct error err;

	CHECK_EQ(history_open(&history, path, &err), 0);
	return history.entries.len;
}

TEST(incident_keeps_its_last_five_minutes_and_counts_its_repeats)
{
	AUTO(fixture) struct fixture f = open_store(GIB);

	for (int i = 0; i < 3; i++)
		CHECK_EQ(crash(&f, "shop", 0), 0);

	AUTO(incidents) struct incidents all = list(&f);

	CHECK_EQ(all.len, 1);
	CHECK_EQ(all.items->count, 3);
	CHECK_EQ(count_windows(&f, 1), 6);
}

TEST(incidents_of_one_service_push_out_only_its_own)
{
	AUTO(fixture) struct fixture f = open_store(GIB);

	crash(&f, "db", 0);
	for (int i = 0; i < 30; i++)
		crash(&f, "shop", i);

	AUTO(incidents) struct incidents all = list(&f);

	CHECK_EQ(all.len, 1 + 8);
	CHECK_STR(incident_service(all.items), "db");
	CHECK_STR(all.items[8].function, "f29");
}

TEST(incidents_take_an_eighth_of_the_store_size_and_expire)
{
	AUTO(fixture) struct fixture f = open_store(256 * KIB);

	for (int i = 0; i < 5; i++) {
		struct incident incident = new_crash(&f, "shop", i);

		incident.time_ns -= MINUTE_NS * 3 * (4 - i);
		add(&f, incident);
	}

	AUTO(incidents) struct incidents all = list(&f);

	/* 32 KiB holds two, each with two windows and its description. */
	CHECK_EQ(all.len, 2);
	CHECK_EQ(count_windows(&f, 5), 2);
	incident_log_prune(f.dir, store_get_limits(f.store), f.now_ns + 8 * DAY_NS);

	AUTO(incidents) struct incidents left = list(&f);

	CHECK_EQ(left.len, 0);
}

TEST(incident_that_cannot_be_written_is_counted)
{
	AUTO(fixture) struct fixture f = open_store(GIB);
	AUTO(free) char *path = xasprintf("%s/" INCIDENTS_DIR, f.dir);

	CHECK_EQ(mknod(path, S_IFREG | 0600, 0), 0);
	CHECK_EQ(crash(&f, "shop", 0), 1);
}

TEST(incidents_at_one_time_pay_once_for_their_windows_and_the_rest_are_counted)
{
	AUTO(fixture) struct fixture f = open_store(256 * KIB);
	AUTO(incidents) struct incidents many = {};

	for (int i = 0; i < 8; i++)
		vec_push(&many, new_crash(&f, "shop", i));
	/* 32 KiB holds the two windows and six descriptions. */
	CHECK_EQ(incident_log_add(f.dir, f.store, &many), 2);

	AUTO(incidents) struct incidents all = list(&f);

	CHECK_EQ(all.len, 6);
}

TEST(incidents_of_another_version_line_or_caller_are_no_repeats)
{
	static const char *const crashes[][4] = {
		{ "1", "memcpy (a.S:1)", "f0 (a.c:1)", "g (a.c:9)" },
		{ "1", "memcpy (a.S:2)", "f0 (a.c:1)", "g (a.c:9)" },
		{ "2", "memcpy (a.S:1)", "f0 (a.c:1)", "g (a.c:9)" },
		{ "1", "memcpy (a.S:1)", "f0 (a.c:2)", "g (a.c:9)" },
		{ "1", "memcpy (a.S:1)", "f0 (a.c:1)", "h (a.c:20)" },
	};
	AUTO(fixture) struct fixture f = open_store(GIB);

	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++) {
		struct incident incident = new_crash(&f, "shop", 0);

		labels_set(&incident.labels, PROFILE_LABEL_VERSION, crashes[i][0]);
		for (size_t frame = 1; frame < ARRAY_SIZE(crashes[i]); frame++)
			strings_add(&incident.stack, crashes[i][frame]);
		CHECK_EQ(add(&f, incident), 0);
	}

	AUTO(incidents) struct incidents all = list(&f);

	CHECK_EQ(all.len, 4);
	CHECK_EQ(all.items->count, 2);
}

TEST(incident_log_follows_no_link_and_expires_what_it_cannot_read)
{
	AUTO(fixture) struct fixture f = open_store(GIB);
	AUTO(fd) int fd = open(f.dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat st;

	CHECK_EQ(mkdirat(fd, INCIDENTS_DIR, 0755), 0);
	CHECK_EQ(symlinkat("../" STORE_WINDOWS_DIR, fd, INCIDENTS_DIR "/1"), 0);
	CHECK_EQ(mkdirat(fd, INCIDENTS_DIR "/2", 0750), 0);
	CHECK_EQ(mknodat(fd, INCIDENTS_DIR "/2/" INCIDENT_FILE, S_IFREG | 0600, 0), 0);
	CHECK_EQ(crash(&f, "shop", 0), 0);
	CHECK_EQ(count_windows(&f, 3), 6);
	CHECK_EQ(fstatat(fd, INCIDENTS_DIR, &st, 0), 0);
	CHECK_EQ(st.st_mode & ALLPERMS, 0750);

	incident_log_prune(f.dir, store_get_limits(f.store), f.now_ns + 8 * DAY_NS);
	CHECK_EQ(unlinkat(fd, INCIDENTS_DIR, AT_REMOVEDIR), 0);

	AUTO(history) struct history history = {};
	struct error err;

	CHECK_EQ(history_open(&history, f.dir, &err), 0);
	CHECK_EQ(history.entries.len, NR_WINDOWS);
}
