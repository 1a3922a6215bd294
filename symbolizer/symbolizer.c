#include "symbolizer/symbolizer.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/text.h"
#include "profile/pprof/pprof.h"
#include "profile/unnamed.h"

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
	map_fini(&symbolizer->expected);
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

/*
 * pprof takes a name that equals its system name for one that nobody has tidied. If it looks like
 * C++, pprof cuts out all that is in brackets, which would spoil "main.(*List[...]).Push".
 */
static bool pprof_would_cut(const char *name)
{
	return strpbrk(name, "<>") ||
	       (strchr(name, '(') && (strchr(name, '[') || strstr(name, "::")));
}

static struct profile_line line_for(struct symbolizer *symbolizer, const struct index_frame *frame)
{
	struct profile *profile = symbolizer->profile;
	const char *name = demangler_get(symbolizer->options.demangler, frame->name);
	const char *raw = name == frame->name && pprof_would_cut(name) ? "" : frame->name;
	struct profile_function function = { .name = profile_add_string(profile, name),
					     .system_name = profile_add_string(profile, raw),
					     .filename = profile_add_string(profile, frame->file),
					     .start_line = frame->start_line };

	return (struct profile_line){ profile_add_function(profile, &function), frame->line };
}

static uint32_t add_plain(struct symbolizer *symbolizer, uint32_t mapping, uint64_t address,
			  const char *name)
{
	struct profile_line line = line_for(symbolizer, &(struct index_frame){ .name = name });

	return profile_add_location(symbolizer->profile, mapping, address, &line, 1);
}

/* Only a file can be named later: neither the vDSO nor generated code is to be had then. */
static bool is_left_to_reader(const struct symbolizer *symbolizer, const struct mapping *mapping)
{
	return symbolizer->options.addresses_only && mapping->kind == MAPPING_FILE &&
	       mapping_index(mapping);
}

static unsigned int flags_of(const struct symbolizer *symbolizer, const struct mapping *mapping)
{
	const struct index *index = mapping_index(mapping);

	if (is_left_to_reader(symbolizer, mapping))
		return 0;
	if (!index || !index_has_lines(index))
		return PROFILE_HAS_FUNCTIONS;
	return PROFILE_HAS_FUNCTIONS | PROFILE_HAS_FILENAMES | PROFILE_HAS_LINE_NUMBERS |
	       PROFILE_HAS_INLINE_FRAMES;
}

static uint64_t address_in(const struct symbolizer *symbolizer, const struct mapping *mapping,
			   uint64_t addr)
{
	if (is_left_to_reader(symbolizer, mapping))
		return PPROF_LOAD_ADDRESS + mapping_file_off(mapping, addr);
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
		.start = address_in(symbolizer, mapping, mapping->info.start),
		.limit = address_in(symbolizer, mapping, mapping->info.end),
		.file_off = mapping_file_off(mapping, mapping->info.start),
		.filename = profile_add_string(profile, path),
		.build_id = profile_add_string(profile, index ? index_build_id(index) : ""),
	};

	id = profile_add_mapping(profile, &entry, flags_of(symbolizer, mapping));
	map_put_num(&symbolizer->mappings, (uintptr_t)mapping, id);
	return id;
}

static uint32_t add_unnamed(struct symbolizer *symbolizer, const struct mapping *mapping,
			    uint64_t addr)
{
	AUTO(free) char *path = mapping_display_path(mapping->path);
	const struct index *index = mapping->kind == MAPPING_FILE ? mapping_index(mapping) : NULL;
	uint32_t start;
	bool has_start =
		index && index_unnamed_start(index, mapping_file_off(mapping, addr), &start);
	AUTO(free) char *name = unnamed_name(path, has_start ? &start : NULL);

	return add_plain(symbolizer, symbolizer_mapping(symbolizer, mapping),
			 address_in(symbolizer, mapping, addr), name);
}

void symbolizer_expect(struct symbolizer *symbolizer, const struct mapping *mapping, uint64_t addr)
{
	const struct index *index = mapping_index(mapping);
	uint64_t file_off = mapping_file_off(mapping, addr);
	uint64_t key = hash_combine((uintptr_t)index, file_off);
	struct index_frame frames[MAX_INLINED];

	if (!index || symbolizer->options.addresses_only || map_get_num(&symbolizer->expected, key))
		return;
	map_put_num(&symbolizer->expected, key, 1);
	for (size_t i = index_frames(index, file_off, frames, MAX_INLINED); i-- > 0;)
		demangler_want(symbolizer->options.demangler, frames[i].name);
}

struct symbolized symbolizer_user(struct symbolizer *symbolizer, const struct mapping *mapping,
				  uint64_t addr)
{
	const struct index *index = mapping_index(mapping);
	uint32_t id = symbolizer_mapping(symbolizer, mapping);
	uint64_t address = address_in(symbolizer, mapping, addr);
	/* Two files can have one path and one build-id, and so one id in the profile. */
	uint64_t key = hash_combine(
		(uint64_t)id << 32 | (index ? objfile_serial(mapping->file) : 0), address);
	struct symbolized result;

	if (recall(&symbolizer->locations, key, &result))
		return result;
	if (is_left_to_reader(symbolizer, mapping))
		return remember(&symbolizer->locations, key,
				profile_add_location(symbolizer->profile, id, address, NULL, 0),
				false);

	struct index_frame frames[MAX_INLINED];
	struct profile_line lines[MAX_INLINED];
	size_t count = index ? index_frames(index, address, frames, MAX_INLINED) : 0;

	if (!count)
		return remember(&symbolizer->locations, key, add_unnamed(symbolizer, mapping, addr),
				false);
	for (size_t i = 0; i < count; i++)
		lines[i] = line_for(symbolizer, &frames[i]);
	return remember(&symbolizer->locations, key,
			profile_add_location(symbolizer->profile, id, address, lines, count), true);
}

/* Its address would mean nothing to a reader, and would keep processes from sharing a location. */
struct symbolized symbolizer_generated(struct symbolizer *symbolizer, const char *name)
{
	struct profile *profile = symbolizer->profile;
	struct profile_mapping entry = { .filename =
						 profile_add_string(profile, PROFILE_JIT_MAPPING) };
	uint32_t mapping = profile_add_mapping(profile, &entry, PROFILE_HAS_FUNCTIONS);

	return (struct symbolized){ add_plain(symbolizer, mapping, 0, name), true };
}

struct symbolized symbolizer_interpreted(struct symbolizer *symbolizer, const char *runtime,
					 const struct index_frame *frame)
{
	struct profile *profile = symbolizer->profile;
	char file[64];

	snprintf(file, sizeof(file), PROFILE_RUNTIME_PREFIX "%s]", runtime);

	struct profile_mapping entry = { .filename = profile_add_string(profile, file) };
	uint32_t mapping = profile_add_mapping(profile, &entry,
					       PROFILE_HAS_FUNCTIONS | PROFILE_HAS_FILENAMES |
						       PROFILE_HAS_LINE_NUMBERS);
	/* With no system name, nothing takes it for a mangled one. */
	struct profile_function function = {
		.name = profile_add_string(profile, *frame->name ? frame->name : file),
		.filename = profile_add_string(profile, frame->file),
	};
	struct profile_line line = { profile_add_function(profile, &function), frame->line };

	return (struct symbolized){ profile_add_location(profile, mapping, 0, &line, 1),
				    *frame->name };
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

	return remember(&symbolizer->kernel_locations, addr,
			add_plain(symbolizer, mapping, 0, name), text);
}

uint32_t symbolizer_marker(struct symbolizer *symbolizer, const char *name)
{
	return add_plain(symbolizer, 0, 0, name);
}
