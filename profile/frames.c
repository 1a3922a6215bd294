#include "profile/frames.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"

const char *const frame_class_names[NR_FRAME_CLASSES] = {
	[FRAME_NATIVE] = "native",	     [FRAME_SYSTEM] = "system", [FRAME_KERNEL] = "kernel",
	[FRAME_INTERPRETED] = "interpreted", [FRAME_MARKER] = "marker",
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

static uint32_t add_frame(struct frames *frames, const char *name, enum frame_class class)
{
	AUTO(free) char *key = xasprintf("%c%s", class == FRAME_KERNEL ? 'k' : 'u', name);

	if (frames->simplify)
		frames->simplify(key + 1);

	uint32_t id = interner_add_str(&frames->names, key);

	if (id == frames->all.len)
		vec_push(&frames->all,
			 (struct frame){ (const char *)interner_get(&frames->names, id) + 1,
					 class });
	return id;
}

void frames_fini(struct frames *frames)
{
	interner_fini(&frames->names);
	vec_fini(&frames->all);
}

static char *describe_unnamed(const struct profile *profile,
			      const struct profile_location *location)
{
	const char *file = text_basename(profile_location_file(profile, location));

	if (*file)
		return *file == '[' ? xstrdup(file) : xasprintf("[%s]", file);
	return xasprintf("0x%" PRIx64, location->address);
}

void frame_map_init(struct frame_map *map, struct frames *frames, const struct profile *profile)
{
	uint32_t count = interner_count(&profile->locations);
	AUTO(map) struct map known = {}; /* by function and class, to the frame plus one */

	*map = (struct frame_map){ frames, xcalloc(count + 2, sizeof(*map->starts)) };
	for (uint32_t id = 1; id <= count; id++) {
		const struct profile_location *location = profile_location(profile, id);
		enum frame_class class = frame_class_of(profile, location);

		for (size_t line = location->nr_lines; line-- > 0;) {
			uint64_t key = (uint64_t)location->lines[line].function << 8 | class;
			uint64_t number =
				map_get_num(&known, key) ?:
							   add_frame(frames,
								     profile_frame_name(profile, location, line),
								     class) +
						1;

			map_put_num(&known, key, number);
			vec_push(&map->ids, (uint32_t)number - 1);
		}
		if (!location->nr_lines) {
			AUTO(free) char *name = describe_unnamed(profile, location);

			vec_push(&map->ids, add_frame(frames, name, class));
		}
		map->starts[id + 1] = (uint32_t)map->ids.len;
	}
	/* For a stack with no location. */
	vec_push(&map->ids, add_frame(frames, "[unknown]", FRAME_MARKER));
}

void frame_map_fini(struct frame_map *map)
{
	free(map->starts);
	vec_fini(&map->ids);
	vec_fini(&map->stack);
}

const struct frame_stack *frame_map_stack(struct frame_map *map,
					  const struct profile_sample *sample)
{
	struct frame_stack *stack = &map->stack;

	stack->len = 0;
	for (size_t i = sample->nr_locations; i-- > 0;)
		for (uint32_t at = map->starts[sample->locations[i]];
		     at < map->starts[sample->locations[i] + 1]; at++)
			vec_push(stack, map->ids.items[at]);
	if (!stack->len)
		vec_push(stack, map->ids.items[map->ids.len - 1]);
	return stack;
}
