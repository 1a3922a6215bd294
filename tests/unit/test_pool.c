#include "capture/bpf/pool.h"

#include "base/alloc.h"

#include "tests/unit/check.h"
#include "tests/unit/elf_fixture.h"

#define POOL_BYTES (96 * 1024)
#define SETS 8

/* Checks every entry that the kernel could find, and returns whether @key is one. */
static bool check_directory(const struct walk_maps *maps, const struct index *index, uint64_t key)
{
	bool found = false;

	for (size_t i = 0; i < (size_t)SETS * TABLE_WAYS; i++) {
		typeof(maps->granule_sets->ways[0]) way =
			maps->granule_sets[i / TABLE_WAYS].ways[i % TABLE_WAYS];
		size_t size = 0;
		const struct rows_header *rows = index_rows(index, (uint32_t)way.key, &size);

		if (!way.key)
			continue;
		found |= way.key == key;
		CHECK_EQ(way.pos == GRANULE_NO_TABLE, !rows);
		CHECK(!rows || memcmp(maps->pool + (size_t)way.pos * ROWS_ALIGN, rows, size) == 0);
	}
	return found;
}

TEST(pool_never_points_at_rows_that_it_has_overwritten)
{
	AUTO(index) struct index *index = fixture_index("/proc/self/exe");
	AUTO(free) uint8_t *bytes = xmalloc(POOL_BYTES);
	struct granule_set sets[SETS] = {};
	uint32_t seq = 0, first, end;
	struct walk_maps maps = { .pool = bytes,
				  .nr_pool_units = POOL_BYTES / ROWS_ALIGN,
				  .granule_sets = sets,
				  .nr_granule_sets = SETS,
				  .pool_seq = &seq };
	struct pool pool;

	pool_init(&pool, &maps);
	index_granules(index, &first, &end);
	for (int round = 0; round < 3000; round++) {
		uint32_t file = 1 + check_random() % 20,
			 granule = first + check_random() % (end - first + 2);

		pool_need(&pool, file, index, granule);
		CHECK(check_directory(&maps, index, GRANULE_KEY(file, granule)));
	}
	CHECK(pool.wrapped);
	CHECK_EQ(seq, 2 * pool.evictions);
	pool_fini(&pool);
}
