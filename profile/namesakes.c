/* Sites are joined into sets, one rule after another. Each set becomes a frame. */
#include "profile/namesakes.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "profile/paths.h"
#include "profile/unnamed.h"

#define SEVERAL UINT64_MAX

struct joiner {
	struct frames *frames;
	struct frame_site *sites;
	struct frame_stack shared; /* the sites whose name is not theirs alone */
	uint32_t *parents;	   /* by site; a set's leader is its own parent */
	uint32_t *files;	   /* see paths_match_sides() */
};

struct namesake {
	uint64_t name;
	const char *path;
	uint32_t frame;
};

static uint64_t name_of(const struct frame_site *site)
{
	return (uint64_t)site->name << 1 | (site->class == FRAME_KERNEL);
}

static uint32_t leader_of(const struct joiner *j, uint32_t id)
{
	while (j->parents[id] != id)
		id = j->parents[id] = j->parents[j->parents[id]];
	return id;
}

/* The leader gives the frame its files, so the best known and the newest lead. */
static unsigned int rank_of(const struct frame_site *site)
{
	return !!site->source << 3 | !!site->binary << 2 | (site->sides & 2);
}

static void join(struct joiner *j, uint32_t a, uint32_t b)
{
	a = leader_of(j, a);
	b = leader_of(j, b);

	bool b_leads = rank_of(&j->sites[b]) > rank_of(&j->sites[a]);

	j->parents[b_leads ? a : b] = b_leads ? b : a;
	j->sites[b_leads ? b : a].sides = j->sites[a].sides | j->sites[b].sides;
}

/* @sole maps a key to the one set that has it, plus one, or to SEVERAL. */
static void note_sole(const struct joiner *j, struct map *sole, uint64_t key, uint32_t id)
{
	uint64_t known = map_get_num(sole, key), leader = leader_of(j, id) + 1;

	map_put_num(sole, key, known && known != leader ? SEVERAL : leader);
}

static bool find_sole(const struct map *sole, uint64_t key, uint32_t *id)
{
	uint64_t known = map_get_num(sole, key);

	*id = (uint32_t)known - 1;
	return known && known != SEVERAL;
}

static bool is_of_one_build(const struct frames *frames, const struct frame_site *site)
{
	return site->build_id && unnamed_offset(frames_string(frames, site->name));
}

static void join_same_file(struct joiner *j)
{
	AUTO(map) struct map first = {};
	uint32_t other;

	vec_for_each(id, &j->shared) {
		const struct frame_site *site = &j->sites[*id];
		uint64_t key =
			hash_combine(name_of(site), is_of_one_build(j->frames, site) ?
							    site->build_id :
							    j->files[site->source ?: site->binary]);

		if (find_sole(&first, key, &other))
			join(j, other, *id);
		else
			map_put_num(&first, key, *id + 1);
	}
}

/* A function's lines may be in several files, as when its body includes one. */
static void join_interleaved(struct joiner *j)
{
	AUTO(map) struct map widest = {};
	uint32_t other;

	for (int pass = 0; pass < 2; pass++) {
		vec_for_each(id, &j->shared) {
			const struct frame_site *it = &j->sites[*id];
			uint64_t key = hash_combine(name_of(it), it->build_id);
			bool is_known = find_sole(&widest, key, &other);

			if (!it->source || !it->build_id || it->low > it->high)
				continue;
			if (!is_known ||
			    it->high - it->low > j->sites[other].high - j->sites[other].low)
				map_put_num(&widest, key, *id + 1);
			else if (pass && it->low < j->sites[other].high &&
				 j->sites[other].low < it->high)
				join(j, other, *id);
		}
	}
}

/* A program's first window has no lines yet, and folded stacks have no files at all. */
static void join_less_known(struct joiner *j, bool by_binary)
{
	AUTO(map) struct map sole = {};
	uint32_t other;

	for (int pass = 0; pass < 2; pass++) {
		vec_for_each(id, &j->shared) {
			const struct frame_site *site = &j->sites[*id];
			uint64_t key =
				hash_combine(name_of(site), by_binary ? j->files[site->binary] : 0);
			bool is_known = site->source || (!by_binary && site->binary);

			if (is_known && !pass)
				note_sole(j, &sole, key, *id);
			else if (!is_known && pass && find_sole(&sole, key, &other))
				join(j, other, *id);
		}
	}
}

/* Two builds of a program are often kept under two names. */
static void join_across_sides(struct joiner *j)
{
	AUTO(map) struct map sole = {};
	uint32_t before, after;

	vec_for_each(id, &j->shared)
		if (leader_of(j, *id) == *id)
			note_sole(j, &sole,
				  hash_combine(name_of(&j->sites[*id]), j->sites[*id].sides), *id);
	vec_for_each(id, &j->shared) {
		uint64_t name = name_of(&j->sites[*id]);

		if (find_sole(&sole, hash_combine(name, 1), &before) &&
		    find_sole(&sole, hash_combine(name, 2), &after) &&
		    !(j->sites[before].source && j->sites[after].source) &&
		    (j->sites[before].class == FRAME_INTERPRETED) ==
			    (j->sites[after].class == FRAME_INTERPRETED))
			join(j, before, after);
	}
}

static void join_all(struct joiner *j)
{
	struct frames *frames = j->frames;
	AUTO(free) uint8_t *sides = xcalloc(interner_count(&frames->strings), 1);

	vec_for_each(site, &frames->sites) {
		sides[site->source] |= site->sides;
		sides[site->binary] |= site->sides;
	}
	j->files = paths_match_sides(&frames->strings, sides);
	join_same_file(j);
	join_interleaved(j);
	join_less_known(j, true);
	join_less_known(j, false);
	join_across_sides(j);
	free(j->files);
}

static int compare_namesakes(const void *a, const void *b)
{
	const struct namesake *x = a, *y = b;

	return COMPARE(x->name, y->name) ?: paths_compare_from_end(x->path, y->path);
}

/* Takes @text, and returns a copy that lives as long as @frames. */
static const char *keep(struct frames *frames, char *text)
{
	AUTO(free) char *owned = text;

	return frames_string(frames, interner_add_str(&frames->strings, owned));
}

/* Each gets one more component of its path than it shares with any other. */
static void tell_apart(struct joiner *j)
{
	struct frames *frames = j->frames;
	VEC(struct namesake) all = {};

	vec_for_each(id, &j->shared) {
		const struct frame_site *site = &j->sites[*id];
		uint32_t path = is_of_one_build(frames, site) ? site->build_id :
				site->source		      ?:
								site->binary;

		if (leader_of(j, *id) == *id)
			vec_push(&all,
				 (struct namesake){ name_of(site), frames_string(frames, path),
						    site->frame });
	}
	vec_sort(&all, compare_namesakes);
	for (size_t i = 0; i < all.len; i++) {
		const struct namesake *it = &all.items[i];
		struct frame *frame = &frames->all.items[it->frame];
		size_t count = 0;

		if (i && it[-1].name == it->name)
			count = paths_common_tail(it[-1].path, it->path) + 1;
		if (i + 1 < all.len && it[1].name == it->name)
			count = MAX(count, paths_common_tail(it[1].path, it->path) + 1);
		if (count && *it->path)
			frame->name = keep(frames, xasprintf("%s (%s)", frame->function,
							     paths_tail(it->path, count)));
	}
	vec_fini(&all);
}

void namesakes_make_frames(struct frames *frames)
{
	uint32_t count = (uint32_t)frames->sites.len;
	AUTO(free) uint32_t *parents = xcalloc(count + 1, sizeof(*parents));
	AUTO(free)
	uint32_t *by_name = xcalloc(interner_count(&frames->strings), 2 * sizeof(*by_name));
	struct joiner j = { frames, frames->sites.items, .parents = parents };

	vec_for_each(site, &frames->sites)
		by_name[name_of(site)]++;
	for (uint32_t id = 0; id < count; id++) {
		parents[id] = id;
		if (by_name[name_of(&j.sites[id])] > 1)
			vec_push(&j.shared, id);
	}
	if (j.shared.len)
		join_all(&j);
	for (uint32_t id = 0; id < count; id++) {
		struct frame_site *site = &j.sites[id];

		if (parents[id] != id)
			continue;
		site->frame = (uint32_t)frames->all.len;
		vec_push(&frames->all,
			 (struct frame){ .name = frames_string(frames, site->name),
					 .class = site->class,
					 .function = frames_string(frames, site->name),
					 .source = frames_string(frames, site->source),
					 .binary = frames_string(frames, site->binary) });
	}
	vec_for_each(id, &j.shared)
		j.sites[*id].frame = j.sites[leader_of(&j, *id)].frame;
	tell_apart(&j);
	vec_fini(&j.shared);
}
