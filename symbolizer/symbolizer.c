#include "symbolizer/symbolizer.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/text.h"

#define MAX_INLINED 64

void symbolizer_init(struct symbolizer *symbolizer, const struct symbolizer_options *options,
		     struct profile *profile)
{
	*symbolizer = (struct symbolizer){ .options = *options, .profile = profile };
}

void symbolizer_fini(struct symbolizer *symbolizer)
{
	map_fini(&symbolizer->mappings);
	map_fini(&symbolizer->locations);
	map_fini(&symbolizer->kernel_locations);
}

static bool recall(const struct map *cache, uint64_t key, struct symbolized *result)
{
	uint64_t packed = map_get_num(cache, key);

	*result = (struct symbolized){ (uint32_t)(packed >> 1), packed & 1 };
	return packed;
}

static struct symbolized remember(struct map *cache, uint64_t key, uint32_t location, bool named)
{
	map_put_num(cache, key, (uint64_t)location << 1 | named);
	return (struct symbolized){ location, named };
}

static struct profile_line line_for(struct profile *profile, const struct index_frame *frame)
{
	uint32_t name = profile_add_string(profile, frame->name);
	struct profile_function function = { .name = name,
					     .system_name = name,
					     .filename = profile_add_string(profile, frame->file) };

	return (struct profile_line){ profile_add_function(profile, &function), frame->line };
}

static uint32_t add_plain(struct profile *profile, uint32_t mapping, uint64_t address,
			  const char *name)
{
	struct profile_line line = line_for(profile, &(struct index_frame){ .name = name });

	return profile_add_location(profile, mapping, address, &line, 1);
}

static uint64_t address_in(const struct mapping *mapping, uint64_t addr)
{
	return mapping->kind == MAPPING_ANON ? addr : mapping_file_off(mapping, addr);
}

uint32_t symbolizer_mapping(struct symbolizer *symbolizer, const struct mapping *mapping)
{
	uint32_t id = (uint32_t)map_get_num(&symbolizer->mappings, (uintptr_t)mapping);

	if (id)
		return id;

	struct profile *profile = symbolizer->profile;
	const struct index *index = mapping_index(mapping);
	AUTO(free) char *path = mapping_display_path(mapping->path);
	struct profile_mapping entry = {
		.start = address_in(mapping, mapping->info.start),
		.limit = address_in(mapping, mapping->info.end),
		.file_off = mapping->info.file_off,
		.filename = profile_add_string(profile, path),
		.build_id = profile_add_string(profile, index ? index_build_id(index) : ""),
	};
	unsigned int with_lines =
		PROFILE_HAS_FILENAMES | PROFILE_HAS_LINE_NUMBERS | PROFILE_HAS_INLINE_FRAMES;

	id = profile_add_mapping(profile, &entry,
				 PROFILE_HAS_FUNCTIONS |
					 (index && index_has_lines(index) ? with_lines : 0));
	map_put_num(&symbolizer->mappings, (uintptr_t)mapping, id);
	return id;
}

static uint32_t add_unnamed(struct symbolizer *symbolizer, const struct mapping *mapping,
			    uint64_t addr)
{
	AUTO(free) char *path = mapping_display_path(mapping->path);
	AUTO(free)
	char *name = path[0] == '[' ? xstrdup(path) : xasprintf("[%s]", text_basename(path));

	return add_plain(symbolizer->profile, symbolizer_mapping(symbolizer, mapping),
			 address_in(mapping, addr), name);
}

struct symbolized symbolizer_user(struct symbolizer *symbolizer, const struct mapping *mapping,
				  uint64_t addr)
{
	const struct index *index = mapping_index(mapping);
	uint32_t id = symbolizer_mapping(symbolizer, mapping);
	uint64_t address = address_in(mapping, addr);
	/* Two files can have one path and one build-id, and so one id in the profile. */
	uint64_t key = hash_combine(
		(uint64_t)id << 32 | (index ? objfile_serial(mapping->file) : 0), address);
	struct symbolized result;

	if (recall(&symbolizer->locations, key, &result))
		return result;

	struct index_frame frames[MAX_INLINED];
	struct profile_line lines[MAX_INLINED];
	size_t count = index ? index_frames(index, address, frames, MAX_INLINED) : 0;

	if (!count)
		return remember(&symbolizer->locations, key, add_unnamed(symbolizer, mapping, addr),
				false);
	for (size_t i = 0; i < count; i++)
		lines[i] = line_for(symbolizer->profile, &frames[i]);
	return remember(&symbolizer->locations, key,
			profile_add_location(symbolizer->profile, id, address, lines, count), true);
}

struct symbolized symbolizer_kernel(struct symbolizer *symbolizer, uint64_t addr)
{
	struct symbolized result;

	if (recall(&symbolizer->kernel_locations, addr, &result))
		return result;

	struct profile *profile = symbolizer->profile;
	const char *text = symbolizer->options.kernel_name(symbolizer->options.ctx, addr);
	const char *module = text ? strstr(text, " [") : NULL;
	AUTO(free)
	char *name = text ? xstrndup(text, module ? (size_t)(module - text) : SIZE_MAX) :
			    xstrdup(PROFILE_KERNEL_MAPPING);
	AUTO(free)
	char *file = module ? xasprintf("[kernel:%s", module + 2) : xstrdup(PROFILE_KERNEL_MAPPING);
	uint32_t mapping = profile_add_mapping(
		profile, &(struct profile_mapping){ .filename = profile_add_string(profile, file) },
		PROFILE_HAS_FUNCTIONS);

	return remember(&symbolizer->kernel_locations, addr, add_plain(profile, mapping, 0, name),
			text);
}

uint32_t symbolizer_marker(struct symbolizer *symbolizer, const char *name)
{
	return add_plain(symbolizer->profile, 0, 0, name);
}
