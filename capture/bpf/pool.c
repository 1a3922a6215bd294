#include "capture/bpf/pool.h"

#include "capture/bpf/seqlock.h"

/* A file that misses this often is hot all over. */
#define MISSES_BEFORE_PREFETCH 2

void pool_init(struct pool *pool, const struct walk_maps *maps)
{
	*pool = (struct pool){ .maps = maps };
}

void pool_fini(struct pool *pool)
{
	vec_fini(&pool->runs);
	map_fini(&pool->misses);
}

static struct granule_set *set_for(const struct pool *pool, uint64_t key)
{
	return &pool->maps->granule_sets[set_of(key, pool->maps->nr_granule_sets)];
}

static int way_with(const struct granule_set *set, uint64_t key)
{
	for (int way = 0; way < TABLE_WAYS; way++)
		if (set->ways[way].key == key)
			return way;
	return -1;
}

/* A reader that saw the key before this sees the count move, and so never trusts what follows. */
static void forget(struct pool *pool, struct granule_set *set, int way)
{
	seqlock_begin(pool->maps->pool_seq);
	set->ways[way].key = 0;
	seqlock_end(pool->maps->pool_seq);
	pool->evictions++;
}

/* Evicts the oldest runs while they start within [@start, @end). */
static void evict(struct pool *pool, uint32_t start, uint32_t end)
{
	for (; pool->first_run < pool->runs.len; pool->first_run++) {
		const struct pool_run *run = &pool->runs.items[pool->first_run];
		struct granule_set *set = set_for(pool, run->key);
		int way = way_with(set, run->key);

		if (run->pos < start || run->pos >= end)
			break;
		if (way >= 0 && set->ways[way].pos == run->pos)
			forget(pool, set, way);
	}
	if (pool->first_run > pool->runs.len / 2) {
		pool->runs.len -= pool->first_run;
		memmove(pool->runs.items, pool->runs.items + pool->first_run,
			pool->runs.len * sizeof(*pool->runs.items));
		pool->first_run = 0;
	}
}

static uint32_t store(struct pool *pool, uint64_t key, const struct rows_header *rows,
		      uint32_t units)
{
	if (units > pool->maps->nr_pool_units - pool->next_pos) {
		evict(pool, pool->next_pos, UINT32_MAX);
		pool->next_pos = 0;
		pool->wrapped = true;
		map_fini(&pool->misses);
	}

	uint32_t pos = pool->next_pos;

	evict(pool, pos, pos + units);
	memcpy(pool->maps->pool + (size_t)pos * ROWS_ALIGN, rows, (size_t)units * ROWS_ALIGN);
	vec_push(&pool->runs, (struct pool_run){ key, pos, units });
	pool->next_pos += units;
	return pos;
}

/* False if the granule's table is larger than @max_units. */
static bool load(struct pool *pool, uint32_t file, const struct index *index, uint32_t granule,
		 uint32_t max_units)
{
	uint64_t key = GRANULE_KEY(file, granule);
	struct granule_set *set = set_for(pool, key);
	size_t size = 0;

	if (way_with(set, key) >= 0)
		return true;

	const struct rows_header *rows = index_rows(index, granule, &size);

	if (rows && size / ROWS_ALIGN > max_units)
		return false;

	uint32_t pos = rows ? store(pool, key, rows, size / ROWS_ALIGN) : GRANULE_NO_TABLE;
	int way = way_with(set, 0);

	if (way < 0) {
		way = (int)(pool->next_victim++ % TABLE_WAYS);
		forget(pool, set, way);
	}
	set->ways[way].pos = pos;
	__atomic_store_n(&set->ways[way].key, key, __ATOMIC_RELEASE);
	pool->loads++;
	return true;
}

void pool_prefetch(struct pool *pool, uint32_t file, const struct index *index, uint32_t granule)
{
	/* Leave the last quarter for what is asked for. */
	uint32_t limit = pool->maps->nr_pool_units / 4 * 3, first, end;

	index_granules(index, &first, &end);
	if (first >= end)
		return;
	granule = MIN(MAX(granule, first), end - 1);
	for (int64_t n = 0; n < pool->maps->nr_granule_sets && !pool->wrapped; n++) {
		int64_t next = granule + (n % 2 ? -(n + 1) / 2 : n / 2);

		if (next < first || next >= end)
			continue;
		if (pool->next_pos >= limit ||
		    !load(pool, file, index, (uint32_t)next, limit - pool->next_pos))
			break;
	}
}

void pool_need(struct pool *pool, uint32_t file, const struct index *index, uint32_t granule)
{
	uint64_t loads_before = pool->loads;

	load(pool, file, index, granule, pool->maps->nr_pool_units);
	if (pool->loads == loads_before || pool->wrapped)
		return;

	uint64_t misses = map_get_num(&pool->misses, file) + 1;

	map_put_num(&pool->misses, file, misses);
	if (misses != MISSES_BEFORE_PREFETCH)
		return;
	pool_prefetch(pool, file, index, granule);
	/* Its neighbours may have taken its place in the directory. */
	load(pool, file, index, granule, pool->maps->nr_pool_units);
}
