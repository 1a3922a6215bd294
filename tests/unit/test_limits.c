#include "agent/limits/cpu_budget.h"
#include "agent/limits/memory_plan.h"
#include "agent/limits/own_cgroup.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "capture/phase.h"
#include "tests/unit/check.h"

#define WINDOW_NS (10 * NS_PER_SEC)

static void put(const char *dir, const char *name, const char *text)
{
	AUTO(free) char *folder = xasprintf("%s/%s", check_tmp_dir(), dir);
	AUTO(free) char *path = xasprintf("%s/%s", folder, name);
	struct error err;

	CHECK_EQ(file_make_dirs(folder, 0700, &err), 0);

	AUTO(file) FILE *file = fopen(path, "we");

	CHECK(file && fputs(text, file) >= 0);
}

/* One hierarchy is mounted, at "fs" in the test's directory. */
static struct own_cgroup read_with(const char *cgroups, const char *root, const char *kind)
{
	AUTO(free)
	char *mounts = xasprintf("20 1 0:5 / /proc rw - proc proc rw\n"
				 "30 1 0:26 %s %s/fs rw,nosuid shared:4 - %s\n",
				 root, check_tmp_dir(), kind);

	put(".", "cgroup", cgroups);
	put(".", "mountinfo", mounts);
	return own_cgroup_read(check_tmp_dir());
}

TEST(own_cgroup_takes_the_least_of_its_ancestors_less_what_is_held)
{
	put("fs/a.slice", "memory.max", "1000000\n");
	put("fs/a.slice", "cpu.max", "25000 100000\n");
	put("fs/a.slice/b.service", "memory.max", "max\n");
	put("fs/a.slice/b.service", "memory.high", "2000000\n");
	put("fs/a.slice/b.service", "memory.stat", "anon 1000\nfile 500000\n");
	put("fs/a.slice/b.service", "cpu.max", "max 100000\n");

	struct own_cgroup cgroup = read_with("0::/a.slice/b.service\n", "/", "cgroup2 cgroup2 rw");

	CHECK_EQ(cgroup.memory_bytes, 999000);
	CHECK_EQ(cgroup.cpu_ppm, 250000);
}

TEST(own_cgroup_is_found_in_a_container_that_sees_only_its_part_of_version_1)
{
	put("fs", "memory.limit_in_bytes", "5000000\n");
	put("fs", "memory.stat", "rss 1\ntotal_rss 1000\ntotal_inactive_anon 7\n");
	put("fs", "cpu.cfs_quota_us", "-1\n");
	put("fs", "cpu.cfs_period_us", "100000\n");

	struct own_cgroup cgroup = read_with("5:cpuset:/x\n4:cpu,memory:/docker/abc\n0::/\n",
					     "/docker/abc", "cgroup cgroup rw,cpu,memory");

	CHECK_EQ(cgroup.memory_bytes, 4999000);
	CHECK_EQ(cgroup.cpu_ppm, UINT64_MAX);
}

TEST(own_cgroup_has_no_limit_where_none_is_set_or_seen)
{
	put("fs", "memory.limit_in_bytes", "9223372036854771712\n");
	put("fs/d", "memory.limit_in_bytes", "5000000\n");
	CHECK_EQ(read_with("4:memory:/\n", "/", "cgroup cgroup rw,memory").memory_bytes,
		 UINT64_MAX);
	CHECK_EQ(read_with("4:memory:/abcd\n", "/abc", "cgroup cgroup rw,memory").memory_bytes,
		 UINT64_MAX);
	CHECK_EQ(own_cgroup_read("/nowhere").memory_bytes, UINT64_MAX);
}

TEST(memory_plan_fits_the_cgroup_or_else_the_host)
{
	struct config config = { .memory_limit_bytes = CONFIG_AUTO };

	CHECK_EQ(memory_plan_make(&config, 256 * MIB, 65536 * MIB).limit_bytes, 224 * MIB);
	CHECK_EQ(memory_plan_make(&config, UINT64_MAX, 65536 * MIB).limit_bytes, 1024 * MIB);
	CHECK_EQ(memory_plan_make(&config, UINT64_MAX, 1024 * MIB).limit_bytes, 256 * MIB);
	config.memory_limit_bytes = 300 * MIB;
	CHECK_EQ(memory_plan_make(&config, 256 * MIB, 1024 * MIB).limit_bytes, 300 * MIB);
}

TEST(memory_plan_never_gives_out_more_than_the_limit_and_names_one_that_works)
{
	for (int round = 0; round < 2000; round++) {
		struct config config = { .memory_limit_bytes = (64 + check_random() % 1000) * MIB };
		struct memory_plan plan = memory_plan_make(&config, UINT64_MAX, UINT64_MAX);
		uint64_t kernel = check_random() % (400 * MIB), allowance = 0;
		struct error err;

		if (memory_plan_allowance(&plan, kernel, &allowance, &err) < 0) {
			CHECK(kernel > plan.kernel_bytes);
			config.memory_limit_bytes =
				strtoull(strrchr(err.text, ' '), NULL, 10) * MIB;
			plan = memory_plan_make(&config, UINT64_MAX, UINT64_MAX);
			CHECK_EQ(memory_plan_allowance(&plan, kernel, &allowance, &err), 0);
		}
		CHECK(kernel + allowance + plan.helpers_bytes + plan.index_bytes <
		      plan.limit_bytes);
	}
}

TEST(memory_shares_add_up_to_no_more_than_the_allowance)
{
	static const struct {
		enum memory_share share;
		unsigned int count;
		enum memory_run runs;
	} rows[] = {
#define SHARE_ROW(name, divisor, count, runs) { SHARE_##name, count, MEMORY_IN_##runs },
		MEMORY_SHARES(SHARE_ROW)
	};

	memory_set_allowance(1000 * MIB);
	for (enum memory_run run = MEMORY_IN_DAEMON; run <= MEMORY_IN_ONESHOT; run++) {
		uint64_t sum = 0;

		for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
			if (rows[i].runs & run)
				sum += rows[i].count * memory_share(UINT64_MAX, rows[i].share);
		CHECK(sum <= 1000 * MIB);
	}
	memory_set_allowance(0);
}

TEST(memory_refuses_caches_before_stacks_and_counts_what_is_held_outside)
{
	CHECK(memory_has_room(MEMORY_FOR_CACHES, UINT64_MAX / 2));
	memory_set_allowance(100000 * MIB);
	memory_note_held(40000 * MIB);
	CHECK(!memory_has_room(MEMORY_FOR_CACHES, 0));
	CHECK(memory_has_room(MEMORY_FOR_STACKS, 4000 * MIB));
	CHECK(!memory_has_room(MEMORY_FOR_STACKS, 5000 * MIB));
	memory_note_held(-40000 * (int64_t)MIB);
	CHECK(memory_has_room(MEMORY_FOR_CACHES, 0));
}

/* The share of a CPU, in millionths, that the last of 20 windows took. */
static uint64_t settle(struct cpu_budget *budget, struct cpu_budget_reading *reading,
		       uint64_t fixed_ppm, uint64_t sample_ns)
{
	uint64_t spent_ns = 0;

	for (int window = 0; window < 20; window++) {
		uint64_t period_ns = cpu_budget_next_period_ns(budget, reading);

		spent_ns = WINDOW_NS / period_ns * sample_ns + WINDOW_NS / 1000000 * fixed_ppm;
		reading->now_ns += WINDOW_NS;
		reading->spent_ns += spent_ns;
	}
	return spent_ns * 1000000 / WINDOW_NS;
}

TEST(cpu_budget_settles_under_the_limit_and_comes_back)
{
	struct cpu_budget budget = {};
	struct cpu_budget_reading reading = { .now_ns = 1, .wanted_hz = 999, .limit_ppm = 10000 };
	uint64_t used_ppm = settle(&budget, &reading, 2000, 100000);

	CHECK(used_ppm <= 10000 && used_ppm >= 6000);
	settle(&budget, &reading, 20000, 1000);
	CHECK_EQ(budget.lowered_hz, 1);
	settle(&budget, &reading, 2000, 1000);
	CHECK_EQ(cpu_budget_next_period_ns(&budget, &reading), phase_period_ns(999));
}

TEST(cpu_budget_lets_go_when_the_limit_is_lifted)
{
	struct cpu_budget budget = {};
	struct cpu_budget_reading reading = { .now_ns = 1, .wanted_hz = 99, .limit_ppm = 100 };

	settle(&budget, &reading, 0, 100000);
	CHECK(budget.lowered_hz);
	reading.limit_ppm = 0;
	CHECK_EQ(cpu_budget_next_period_ns(&budget, &reading), phase_period_ns(99));
}
