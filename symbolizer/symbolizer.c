#include "symbolizer/symbolizer.h"

#include "base/alloc.h"
#include "base/text.h"
#include "profile/pprof/pprof.h"
#include "profile/unnamed.h"

#define MAX_INLINED 64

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

	return profile_add_mapping(profile, &entry, flags_of(symbolizer, mapping));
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

bool symbolizer_expect(struct symbolizer *symbolizer, const struct typed_frame *frame)
{
	const struct index *index =
		frame->type == FRAME_TYPE_NATIVE ? mapping_index(frame->mapping) : NULL;
	struct index_frame frames[MAX_INLINED];
	bool must_run = false;

	if (!index || symbolizer->options.addresses_only)
		return false;

	uint64_t file_off = mapping_file_off(frame->mapping, frame->addr);

	for (size_t i = index_frames(index, file_off, frames, MAX_INLINED); i-- > 0;)
		must_run |= demangler_want(symbolizer->options.demangler, frames[i].name);
	return must_run;
}

static struct symbolized name_native(struct symbolizer *symbolizer, const struct mapping *mapping,
				     uint64_t addr)
{
	const struct index *index = mapping_index(mapping);
	uint32_t id = symbolizer_mapping(symbolizer, mapping);
	uint64_t address = address_in(symbolizer, mapping, addr);

	if (is_left_to_reader(symbolizer, mapping))
		return (struct symbolized){ profile_add_location(symbolizer->profile, id, address,
								 NULL, 0) };

	struct index_frame frames[MAX_INLINED];
	struct profile_line lines[MAX_INLINED];
	size_t count = index ? index_frames(index, address, frames, MAX_INLINED) : 0;
	bool is_mangled = false;

	if (!count)
		return (struct symbolized){ add_unnamed(symbolizer, mapping, addr) };
	for (size_t i = 0; i < count; i++) {
		lines[i] = line_for(symbolizer, &frames[i]);
		is_mangled |= demangler_want(symbolizer->options.demangler, frames[i].name);
	}
	return (struct symbolized){ profile_add_location(symbolizer->profile, id, address, lines,
							 count),
				    .named = true, .may_change = is_mangled };
}

/* Its address would mean nothing to a reader, and would keep processes from sharing a location. */
static struct symbolized name_from_perf_map(struct symbolizer *symbolizer, const char *name)
{
	struct profile *profile = symbolizer->profile;
	struct profile_mapping entry = { .filename =
						 profile_add_string(profile, PROFILE_JIT_MAPPING) };
	uint32_t mapping = profile_add_mapping(profile, &entry, PROFILE_HAS_FUNCTIONS);

	return (struct symbolized){ add_plain(symbolizer, mapping, 0, name), true };
}

/* A call whose name is "" is shown by its runtime's name. */
static struct symbolized name_calls(struct symbolizer *symbolizer, const struct runtime *runtime,
				    const struct index_frame *calls, size_t count)
{
	struct profile *profile = symbolizer->profile;
	struct profile_line lines[CODE_NAME_MAX_LINES];
	char file[64];

	snprintf(file, sizeof(file), PROFILE_RUNTIME_PREFIX "%s]", runtime->name);

	struct profile_mapping entry = { .filename = profile_add_string(profile, file) };
	uint32_t mapping =
		profile_add_mapping(profile, &entry,
				    PROFILE_HAS_FUNCTIONS | PROFILE_HAS_FILENAMES |
					    PROFILE_HAS_LINE_NUMBERS | PROFILE_HAS_INLINE_FRAMES);

	for (size_t i = 0; i < count; i++) {
		/* With no system name, nothing takes it for a mangled one. */
		struct profile_function function = {
			.name = profile_add_string(profile, *calls[i].name ? calls[i].name : file),
			.filename = profile_add_string(profile, calls[i].file),
			.start_line = calls[i].start_line,
		};

		lines[i] = (struct profile_line){ profile_add_function(profile, &function),
						  calls[i].line };
	}
	return (struct symbolized){ profile_add_location(profile, mapping, 0, lines, count),
				    *calls->name };
}

static const struct index_frame unread_call = { "", "" };

static struct symbolized name_interpreted(struct symbolizer *symbolizer,
					  const struct typed_frame *frame)
{
	const struct symbol *symbol = frame->call->symbol;

	if (!symbol)
		return name_calls(symbolizer, frame->runtime, &unread_call, 1);

	struct index_frame call = { symbol->name, symbol->file };
	bool can_afford = symbol->lines.len <= symbolizer->line_bytes_left;

	if (can_afford) {
		symbolizer->line_bytes_left -= symbol->lines.len;
		call.line = frame->runtime->module->line_at(symbol, frame->call->position);
	}

	struct symbolized result = name_calls(symbolizer, frame->runtime, &call, 1);

	result.may_change = !can_afford;
	return result;
}

static struct symbolized name_kernel(struct symbolizer *symbolizer, uint64_t addr)
{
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

	/* Modules and BPF programs come and go, and their addresses are reused. */
	return (struct symbolized){ add_plain(symbolizer, mapping, 0, name), .named = text,
				    .may_change =
					    !text || module || text_starts_with(text, "bpf_") };
}

struct symbolized symbolizer_name(struct symbolizer *symbolizer, const struct typed_frame *frame)
{
	switch (frame->type) {
	case FRAME_TYPE_NATIVE:
		return name_native(symbolizer, frame->mapping, frame->addr);
	case FRAME_TYPE_KERNEL:
		return name_kernel(symbolizer, frame->addr);
	case FRAME_TYPE_INTERPRETED:
		return name_interpreted(symbolizer, frame);
	case FRAME_TYPE_GENERATED:
		return frame->name ? name_calls(symbolizer, frame->runtime, frame->name->lines,
						frame->name->nr_lines) :
				     name_calls(symbolizer, frame->runtime, &unread_call, 1);
	case FRAME_TYPE_PERF_MAP:
		return name_from_perf_map(symbolizer, frame->text);
	default:
		return (struct symbolized){ add_plain(symbolizer, 0, 0, frame->text), true };
	}
}
