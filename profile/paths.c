#include "profile/paths.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/hash.h"
#include "base/text.h"

#define MAX_COMPARED 16 /* components */
#define BOTH_SIDES 3
#define SEVERAL UINT64_MAX

const char *paths_tail(const char *path, size_t count)
{
	for (const char *at = path + strlen(path); at > path; at--)
		if (at[-1] == '/' && --count == 0)
			return at;
	return path;
}

size_t paths_common_tail(const char *a, const char *b)
{
	size_t i = strlen(a), j = strlen(b), count = 0;

	for (; i && j && a[i - 1] == b[j - 1]; i--, j--)
		count += a[i - 1] == '/';
	return count + ((!i || a[i - 1] == '/') && (!j || b[j - 1] == '/'));
}

int paths_compare_from_end(const char *a, const char *b)
{
	size_t i = strlen(a), j = strlen(b);

	for (; i && j && a[i - 1] == b[j - 1]; i--)
		j--;
	/* The start of a path sorts as a slash does, since both end a component. */
	return COMPARE(i ? a[i - 1] : '/', j ? b[j - 1] : '/') ?: COMPARE(i, j);
}

static uint64_t hash_tail(const char *path, size_t count, unsigned int side)
{
	const char *tail = paths_tail(path, count);

	return hash_bytes(tail, strlen(tail), side);
}

/* Beside a main.py that both sides have, orders/views.py and users/views.py are two files. */
static bool are_in_one_tree(const struct map *shared_dirs, const char *a, const char *b)
{
	size_t dir_len = 0;

	for (size_t i = 0; a[i] && a[i] == b[i]; i++)
		dir_len = a[i] == '/' ? i + 1 : dir_len;
	return dir_len && map_get_num(shared_dirs, hash_bytes(a, dir_len, 0));
}

uint32_t *paths_match_sides(const struct interner *paths, const uint8_t *sides)
{
	uint32_t count = interner_count(paths), *same = xcalloc(count + 1, sizeof(*same));
	AUTO(free) bool *is_matched = xcalloc(count + 1, sizeof(*is_matched));
	AUTO(map) struct map shared_dirs = {};
	VEC(uint32_t) lone = {};
	unsigned int lone_sides = 0;

	for (uint32_t id = 0; id < count; id++) {
		const char *path = interner_get(paths, id);

		same[id] = id;
		if (sides[id] == BOTH_SIDES) {
			map_put_num(&shared_dirs,
				    hash_bytes(path, (size_t)(text_basename(path) - path), 0), 1);
		} else if (sides[id] && *path) {
			vec_push(&lone, id);
			lone_sides |= sides[id];
		}
	}
	/* The longest tails first. A tail must belong to exactly one path on each side. */
	for (size_t depth = MAX_COMPARED; depth && lone_sides == BOTH_SIDES; depth--) {
		AUTO(map) struct map tails = {}; /* to the path plus one */

		vec_for_each(id, &lone) {
			uint64_t key = hash_tail(interner_get(paths, *id), depth, sides[*id]);

			if (!is_matched[*id])
				map_put_num(&tails, key,
					    map_get_num(&tails, key) ? SEVERAL : *id + 1);
		}
		vec_for_each(id, &lone) {
			const char *path = interner_get(paths, *id);
			uint64_t other = map_get_num(&tails, hash_tail(path, depth, 2));

			if (!other || other == SEVERAL ||
			    map_get_num(&tails, hash_tail(path, depth, 1)) != *id + 1 ||
			    are_in_one_tree(&shared_dirs, path,
					    interner_get(paths, (uint32_t)other - 1)))
				continue;
			same[*id] = (uint32_t)other - 1;
			is_matched[*id] = is_matched[other - 1] = true;
		}
	}
	vec_fini(&lone);
	return same;
}
