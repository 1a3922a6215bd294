#include <fcntl.h>

#include "objfile/index/cache.h"
#include "tests/unit/elf_fixture.h"

static void store(const struct index_cache *cache, uint64_t id, const char *library)
{
	AUTO(fd) int elf_fd = open(library, O_RDONLY | O_CLOEXEC);
	AUTO(fd) int fd = index_cache_create(cache);
	struct error err;

	CHECK_EQ(indexer_write(elf_fd, -1, NULL, fd, &err), 0);
	index_cache_commit(cache, (struct file_identity){ id }, fd);
}

static bool has(const struct index_cache *cache, uint64_t id)
{
	AUTO(fd) int fd = index_cache_find(cache, (struct file_identity){ id });

	return fd >= 0;
}

TEST(index_cache_evicts_the_least_recently_used)
{
	struct error err;
	AUTO(fd) int dir_fd = index_cache_open_dir(fixture_path("cache"), &err);
	const struct index_cache cache = { dir_fd, 8192 }; /* two blocks */
	const char *library = fixture_library("lib", "f");

	store(&cache, 1, library);
	store(&cache, 2, library);
	CHECK(has(&cache, 1));
	store(&cache, 3, library);
	CHECK(has(&cache, 1) && !has(&cache, 2) && has(&cache, 3));
	CHECK(fixture_shell("test $(find cache -type f -perm 600 | wc -l) = 2"));
}

TEST(index_cache_stays_within_its_limit_and_seldom_lists_its_directory)
{
	enum {
		BLOCKS = 128,
		COMMITS = 2 * BLOCKS
	};
	struct error err;
	AUTO(fd) int dir_fd = index_cache_open_dir(fixture_path("cache"), &err);
	_Atomic int64_t room_bytes = 0;
	const struct index_cache cache = { dir_fd, BLOCKS * UINT64_C(4096), &room_bytes };
	int listings = 0;

	for (uint64_t id = 0; id < COMMITS; id++) {
		AUTO(fd) int fd = index_cache_create(&cache);
		int64_t room_before = room_bytes;

		CHECK_EQ(write(fd, "x", 1), 1);
		index_cache_commit(&cache, (struct file_identity){ id }, fd);
		listings += room_bytes != room_before - 4096;
	}
	CHECK(listings <= COMMITS / 8);
	CHECK(fixture_shell("n=$(ls cache | wc -l); test $n -ge 120 && test $n -le 128"));
}

TEST(index_cache_refuses_a_directory_that_others_can_write)
{
	struct error err;

	CHECK(fixture_shell("mkdir -m 1777 cache"));
	CHECK_EQ(index_cache_open_dir(fixture_path("cache"), &err), -EPERM);
	CHECK_CONTAINS(err.text, "another user can write");
}
