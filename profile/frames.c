#include "profile/frames.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/text.h"
#include "profile/namesakes.h"
#include "profile/origin.h"
#include "profile/unnamed.h"

#define SEVERAL_BUILDS UINT32_MAX

const char *const frame_class_names[NR_FRAME_CLASSES] = {
	[FRAME_NATIVE] = "native",	     [FRAME_SYSTEM] = "system", [FRAME_KERNEL] = "kernel",
	[FRAME_INTERPRETED] = "interpreted", [FRAME_MARKER] = "marker",
};

const char *const frame_mode_names[] = {
	[FRAMES_AUTO] = "auto", [FRAMES_APP] = "app", [FRAMES_ALL] = "all", NULL
};

/* Programs and their plugins live below /usr/lib too, but in folders of their own. */
static bool is_system_library(const char *path)
{
	const char *name = text_basename(path);
	const char *dir = path + (text_starts_with(path, "/usr/") ? strlen("/usr") : 0);

	if (!text_starts_with(dir, "/lib") || !strstr(name, ".so"))
		return strcmp(path, "[vdso]") == 0;

	const char *below = strchrnul(dir + 1, '/') + 1, *triplet = strstr(below, "-linux-");

	return below == name || (triplet && triplet < name && strchr(below, '/') + 1 == name);
}

enum frame_class frame_class_of(const struct profile *profile,
				const struct profile_location *location)
{
	const char *path = profile_location_file(profile, location);

	if (profile_location_in_kernel(profile, location))
		return FRAME_KERNEL;
	if (strcmp(path, PROFILE_JIT_MAPPING) == 0 ||
	    text_starts_with(path, PROFILE_RUNTIME_PREFIX))
		return FRAME_INTERPRETED;
	if (!*path && location->nr_lines && *profile_frame_name(profile, location, 0) == '[')
		return FRAME_MARKER;
	return is_system_library(path) ? FRAME_SYSTEM : FRAME_NATIVE;
}

void frames_add(struct frames *frames, const struct profile *profile, unsigned int side)
{
	vec_push(&frames->inputs, (struct frame_input){ profile, side });
}

/* What is known while the inputs' sites are gathered. */
/* The site that a function had last. */
struct known_site {
	uint32_t mapping, number; /* the site's id plus one */
};

struct gatherer {
	struct frames *frames;
	/*
	 * By the hash of a file's name: its build-id in the high half, and the sides that have it.
	 */
	struct map builds;
	struct known_site *known; /* by the current profile's function id */
	struct bytes name;
};

static uint64_t hash_file_name(const char *path)
{
	const char *name = text_basename(path);

	return hash_bytes(name, strlen(name), 0);
}

static void note_builds(struct gatherer *g, const struct frame_input *input)
{
	vec_for_each(entry, &input->profile->mappings.entries) {
		const struct profile_mapping *mapping = entry->data;
		uint64_t key = hash_file_name(profile_string(input->profile, mapping->filename));
		uint64_t known = map_get_num(&g->builds, key);
		uint64_t build = interner_add_str(
			&g->frames->strings, profile_string(input->profile, mapping->build_id));

		if (!build || (known && known >> 32 != build))
			build = SEVERAL_BUILDS;
		map_put_num(&g->builds, key, build << 32 | (uint32_t)known | 1 << input->side);
	}
}

/* Offsets mean nothing in another build, and the version in a file's name changes with it. */
static void simplify(const struct gatherer *g, char *name, const char *binary)
{
	uint64_t build = map_get_num(&g->builds, hash_file_name(binary));
	bool is_on_both_sides = (uint32_t)build == 3;
	char *offset = unnamed_offset(name), *version = strstr(name, ".so.");

	if (offset && is_on_both_sides && build >> 32 != SEVERAL_BUILDS)
		return;
	if (offset)
		memcpy(offset, "]", 2);
	if (*name == '[' && version && *binary && !is_on_both_sides)
		memcpy(version, ".so]", sizeof(".so]"));
	g->frames->simplify(name);
}

/*
 * V8 writes "JS:*name /path/file.js:1:2", where * is the tier that compiled it. Leaves "JS:name"
 * and returns the path; or NULL for any other name.
 */
static const char *cut_script(char *name)
{
	char *path = text_starts_with(name, "JS:") ? strrchr(name, ' ') : NULL;

	if (!path)
		return NULL;
	*path++ = '\0';
	for (int i = 0; i < 2; i++) {
		char *colon = strrchr(path, ':');

		if (colon && !colon[1 + strspn(colon + 1, "0123456789")])
			*colon = '\0';
	}
	name += strlen("JS:");
	memmove(name, name + strspn(name, "*~^+'"), strlen(name + strspn(name, "*~^+'")) + 1);
	return path;
}

/* @text is the name, the source file, the binary and its build-id. */
static uint32_t add_site(struct gatherer *g, const char *const text[4], enum frame_class class)
{
	struct frames *frames = g->frames;
	uint32_t key[4];

	g->name.len = 0;
	vec_append(&g->name, text[0], strlen(text[0]) + 1);

	const char *script = frames->simplify && class == FRAME_INTERPRETED ?
				     cut_script((char *)g->name.items) :
				     NULL;

	if (frames->simplify)
		simplify(g, (char *)g->name.items, text[2]);
	key[0] = interner_add_str(&frames->strings, (char *)g->name.items);
	for (size_t i = 1; i < ARRAY_SIZE(key); i++)
		key[i] = *text[i] ? interner_add_str(&frames->strings, text[i]) : 0;
	if (script)
		key[1] = interner_add_str(&frames->strings, script);

	uint32_t id = interner_add(&frames->site_keys, key, sizeof(key));

	if (id == frames->sites.len)
		vec_push(&frames->sites, (struct frame_site){ key[0], key[1], key[2], key[3], class,
							      .low = UINT64_MAX });
	return id;
}

static uint32_t find_site(struct gatherer *g, const struct profile *profile,
			  const struct profile_location *location, size_t line)
{
	uint32_t function = location->nr_lines ? location->lines[line].function : 0;
	struct known_site *known = &g->known[function];

	if (known->number && known->mapping == location->mapping)
		return known->number - 1;

	const char *binary = profile_location_file(profile, location);
	uint32_t build =
		location->mapping ? profile_mapping(profile, location->mapping)->build_id : 0;
	uint32_t source = function ? profile_function(profile, function)->filename : 0;
	AUTO(free) char *made = NULL;

	if (!function)
		made = *binary ? unnamed_name(binary, NULL) :
				 xasprintf("0x%" PRIx64, location->address);

	const char *const text[] = { made ?: profile_frame_name(profile, location, line),
				     profile_string(profile, source), binary,
				     profile_string(profile, build) };
	uint32_t id = add_site(g, text, frame_class_of(profile, location));

	/* With no function and no file, the name is an address. */
	if (function || *binary)
		*known = (struct known_site){ location->mapping, id + 1 };
	return id;
}

static void gather(struct gatherer *g, struct frame_input *input)
{
	static const char *const no_stack[] = { "[unknown]", "", "", "" };
	uint32_t count = interner_count(&input->profile->locations);
	uint32_t nr_functions = interner_count(&input->profile->functions);

	g->known = xcalloc(nr_functions + 1, sizeof(*g->known));
	interner_reserve(&g->frames->strings, nr_functions);
	interner_reserve(&g->frames->site_keys, nr_functions);
	input->starts = xcalloc(count + 2, sizeof(*input->starts));
	/* No location has the id 0, so its run serves for a stack with no location. */
	vec_push(&input->sites, add_site(g, no_stack, FRAME_MARKER));
	input->starts[1] = 1;
	for (uint32_t id = 1; id <= count; id++) {
		const struct profile_location *location = profile_location(input->profile, id);

		for (size_t line = MAX(location->nr_lines, 1); line-- > 0;) {
			uint32_t site = find_site(g, input->profile, location, line);

			g->frames->sites.items[site].sides |= 1 << input->side;
			vec_push(&input->sites, site);
		}

		struct frame_site *outer =
			&g->frames->sites.items[input->sites.items[input->starts[id]]];

		if (location->address) {
			outer->low = MIN(outer->low, location->address);
			outer->high = MAX(outer->high, location->address);
		}
		input->starts[id + 1] = (uint32_t)input->sites.len;
	}
	free(TAKE(g->known));
}

void frames_settle(struct frames *frames)
{
	struct gatherer g = { frames };

	interner_add_str(&frames->strings, "");
	for (size_t i = 0; frames->simplify && i < frames->inputs.len; i++)
		note_builds(&g, &frames->inputs.items[i]);
	vec_for_each(input, &frames->inputs)
		gather(&g, input);
	map_fini(&g.builds);
	vec_fini(&g.name);
	namesakes_make_frames(frames);
	vec_for_each(input, &frames->inputs)
		vec_for_each(site, &input->sites)
			vec_push(&input->ids, frames->sites.items[*site].frame);
	vec_for_each(frame, &frames->all)
		frames->has_interpreted |= frame->class == FRAME_INTERPRETED;
	for (size_t i = 0; (frames->has_interpreted || frames->view.app) && i < frames->all.len;
	     i++)
		frames->all.items[i].origin = origin_of(&frames->all.items[i], frames->view.app);
}

void frames_fini(struct frames *frames)
{
	vec_for_each(input, &frames->inputs) {
		free(input->starts);
		vec_fini(&input->sites);
		vec_fini(&input->ids);
	}
	vec_fini(&frames->inputs);
	vec_fini(&frames->sites);
	vec_fini(&frames->lines);
	vec_fini(&frames->all);
	interner_fini(&frames->strings);
	interner_fini(&frames->site_keys);
	interner_fini(&frames->line_keys);
}

bool frames_are_charged(const struct frames *frames)
{
	return frames->view.mode == FRAMES_APP ||
	       (frames->view.mode == FRAMES_AUTO && (frames->has_interpreted || frames->view.app));
}

bool frames_always_show(const struct frames *frames, uint32_t id)
{
	const struct frame *frame = &frames->all.items[id];

	if (frames->has_interpreted || frames->view.app)
		return frame->origin >= ORIGIN_APP;
	return frame->class != FRAME_SYSTEM && frame->class != FRAME_KERNEL;
}

void frame_map_init(struct frame_map *map, struct frames *frames, const struct profile *profile)
{
	if (!frames->inputs.len) {
		frames_add(frames, profile, 0);
		frames_settle(frames);
	}
	*map = (struct frame_map){ frames, frames->inputs.items };
	while (map->input->profile != profile)
		map->input++;
}

static void add_line(struct frame_map *map, uint32_t number)
{
	struct frames *frames = map->frames;
	const struct frame_site *site =
		&frames->sites.items[map->input->sites.items[map->line_ids.len]];
	const uint32_t key[] = { site->frame, number ? site->source : 0, number };
	uint32_t id = interner_add(&frames->line_keys, key, sizeof(key));

	if (id == frames->lines.len)
		vec_push(&frames->lines,
			 (struct frame_line){ frames_string(frames, key[1]), site->frame, number });
	vec_push(&map->line_ids, id);
}

void frame_map_track_lines(struct frame_map *map)
{
	add_line(map, 0);
	vec_for_each(entry, &map->input->profile->locations.entries) {
		const struct profile_location *location = entry->data;

		for (size_t line = MAX(location->nr_lines, 1); line-- > 0;)
			add_line(map, location->nr_lines ? location->lines[line].line : 0);
	}
}

void frame_map_fini(struct frame_map *map)
{
	vec_fini(&map->stack);
	vec_fini(&map->line_ids);
	vec_fini(&map->lines);
}

static void unfold(const struct frame_input *input, const struct profile_sample *sample,
		   const uint32_t *by_entry, struct frame_stack *out)
{
	out->len = 0;
	for (size_t i = sample->nr_locations; i-- > 0;)
		for (uint32_t at = input->starts[sample->locations[i]];
		     at < input->starts[sample->locations[i] + 1]; at++)
			vec_push(out, by_entry[at]);
	if (!out->len)
		vec_push(out, by_entry[0]);
}

/* report/page/profile.js does the same. A stack of which nothing would be left stays whole. */
static void charge(struct frame_map *map)
{
	const struct frames *frames = map->frames;
	bool by_origin = false, has_native = false;
	enum frame_origin best = ORIGIN_RUNTIME;
	size_t kept = 0;

	vec_for_each(id, &map->stack) {
		const struct frame *frame = &frames->all.items[*id];

		by_origin |= frame->class == FRAME_INTERPRETED ||
			     (frames->view.app && frame->origin == ORIGIN_APP);
		has_native |= frame->class == FRAME_NATIVE;
		best = frame->origin == ORIGIN_REMARK ? best : MAX(best, frame->origin);
	}
	if (!by_origin && !(has_native && frames->view.mode == FRAMES_APP))
		return;
	for (size_t i = 0; i < map->stack.len; i++) {
		const struct frame *frame = &frames->all.items[map->stack.items[i]];

		if (by_origin ? frame->origin < best :
				frame->class == FRAME_SYSTEM || frame->class == FRAME_KERNEL)
			continue;
		if (map->lines.len)
			map->lines.items[kept] = map->lines.items[i];
		map->stack.items[kept++] = map->stack.items[i];
	}
	map->stack.len = kept;
	map->lines.len = MIN(map->lines.len, kept);
}

const struct frame_stack *frame_map_stack(struct frame_map *map,
					  const struct profile_sample *sample)
{
	unfold(map->input, sample, map->input->ids.items, &map->stack);
	if (map->line_ids.len)
		unfold(map->input, sample, map->line_ids.items, &map->lines);
	if (frames_are_charged(map->frames))
		charge(map);
	return &map->stack;
}
