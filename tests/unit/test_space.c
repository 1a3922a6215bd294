#include "process/space.h"

#include "process/procfs.h"
#include "tests/unit/check.h"

static bool map(struct space *space, const char *path, uint64_t start, uint64_t end,
		uint64_t time_ns)
{
	struct mapping_info info = {
		.start = start, .end = end, .ino = *path == '/', .mapped_ns = time_ns
	};
	struct mapping *mapping = mapping_new(&info, path);
	bool remapped = space_map(space, mapping);

	mapping_unref(mapping);
	return remapped;
}

static const char *path_at(const struct space *space, uint64_t addr, uint64_t time_ns)
{
	const struct span *span = space_find(space, addr, time_ns);

	return span ? span->mapping->path : "none";
}

TEST(space_remembers_which_library_held_an_address_when)
{
	struct space *space = space_new();

	CHECK(!map(space, "/a.so", 0x1000, 0x4000, 10));
	CHECK(map(space, "/b.so", 0x2000, 0x3000, 20));
	CHECK_STR(path_at(space, 0x2000, 9), "none");
	CHECK_STR(path_at(space, 0x2000, 19), "/a.so");
	CHECK_STR(path_at(space, 0x2000, 20), "/b.so");
	CHECK_STR(path_at(space, 0x3000, 20), "/a.so");
	CHECK_EQ(space_remapped_at(space, 0x2fff, 15), 20);
	CHECK_EQ(space_remapped_at(space, 0x2fff, 20), SPAN_LIVE);
	CHECK_EQ(space_remapped_at(space, 0x3000, 15), SPAN_LIVE);
	space_prune(space, 21);
	CHECK_STR(path_at(space, 0x2000, 19), "none");
	CHECK_EQ(space->nr_live, 3);
	space_unref(space);
}

TEST(space_agrees_with_a_history_of_every_page)
{
	enum {
		PAGES = 40,
		EVENTS = 200
	};
	static int owner[EVENTS + 1][PAGES];
	struct space *space = space_new();

	for (int event = 1; event <= EVENTS; event++) {
		uint64_t start = check_random() % PAGES,
			 end = start + 1 + check_random() % (PAGES - start);
		bool anon = check_random() % 3 == 0;
		char path[16];

		snprintf(path, sizeof(path), "/%d", event);
		map(space, anon ? "" : path, start, end, event);
		for (uint64_t page = 0; page < PAGES; page++)
			owner[event][page] = page < start || page >= end ? owner[event - 1][page] :
					     anon			 ? -1 :
									   event;
	}
	for (int time = 0; time <= EVENTS; time++) {
		for (uint64_t page = 0; page < PAGES; page++) {
			int want = owner[time][page];
			char path[16];

			snprintf(path, sizeof(path), "/%d", want);
			CHECK_STR(path_at(space, page, time), want > 0 ? path :
							      want     ? "[anon]" :
									 "none");
		}
	}
	space_unref(space);
}

TEST(space_does_not_grow_when_a_jit_reports_its_memory_again)
{
	struct space *space = space_new();

	for (uint64_t time = 1; time < 1000; time++)
		CHECK(!map(space, "", 0x1000, time % 2 ? 0x9000 : 0x3000, time));
	CHECK_EQ(space->nr_live + space->nr_retired, 1);
	space_unref(space);
}

TEST(space_of_a_fork_is_untouched_by_the_parent)
{
	struct space *parent = space_new();

	map(parent, "/a.so", 0x1000, 0x2000, 1);

	struct space *child = space_ref(parent);

	space_unshare(&parent);
	map(parent, "/b.so", 0x1000, 0x2000, 5);
	CHECK_STR(path_at(parent, 0x1000, 9), "/b.so");
	CHECK_STR(path_at(child, 0x1000, 9), "/a.so");
	space_unref(parent);
	space_unref(child);
}

TEST(space_knows_of_generated_code_without_a_search)
{
	struct space *space = space_new();

	map(space, "/a.so", 0x1000, 0x2000, 1);
	map(space, "[uprobes]", 0x2000, 0x3000, 2);
	CHECK(!space->may_generate_code && !space->jit_dump);
	map(space, "anonymous", 0x3000, 0x4000, 3);
	map(space, "/tmp/jit-7.dump", 0x4000, 0x5000, 4);

	struct space *parent = space_ref(space);

	space_unshare(&space);
	CHECK(space->may_generate_code);
	CHECK_EQ(mapping_jit_dump_pid(space->jit_dump), 7);
	space_unref(parent);
	space_unref(space);
}

TEST(space_prefers_events_to_a_later_reading_of_proc)
{
	char maps[] = "1000-2000 r-xp 00003000 fe:01 77      /usr/lib/my lib.so (deleted)\n"
		      "2000-3000 rw-p 00000000 00:00 0       [heap]\n"
		      "5000-6000 r-xp 00000000 fe:01 78      /new.so\n"
		      "garbage\n"
		      "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]\n";
	struct procfs_snapshot snapshot = {};
	struct space *space = space_new();

	map(space, "/new.so", 0x5000, 0x6000, 10);
	procfs_parse_maps(&snapshot, maps);
	CHECK_EQ(snapshot.mappings.len, 2);
	vec_for_each(it, &snapshot.mappings)
		space_fill(space, *it);
	CHECK_STR(path_at(space, 0x1000, 0), "/usr/lib/my lib.so (deleted)");
	CHECK_EQ(mapping_file_off(space_find(space, 0x1010, 0)->mapping, 0x1010), 0x3010);
	CHECK_EQ(space_find(space, 0x1010, 0)->mapping->info.dev_major, 0xfe);
	CHECK_STR(path_at(space, 0x5000, 9), "none");
	procfs_snapshot_fini(&snapshot);
	space_unref(space);
}
