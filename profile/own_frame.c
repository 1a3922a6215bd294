#include "profile/own_frame.h"

#include "base/alloc.h"
#include "base/text.h"
#include "profile/origin.h"

/* The highest in a stack is blamed. An interpreted frame adds its enum frame_origin to the last. */
enum rank {
	RANK_UNSEEN,
	RANK_MARKER,
	RANK_KERNEL,
	RANK_LIBRARY,
	RANK_NATIVE,
};

struct own_location {
	uint32_t function, rank;
};

/* Go, Rust, C++ and static builds have their libraries in the program's own file. */
static bool is_linked_library(const char *name)
{
	static const char *const prefixes[] = {
		"__",	   "_start",   "pthread_", "std::",    "<std::",   "core::", "<core::",
		"alloc::", "<alloc::", "runtime.", "runtime/", "syscall.", "sync.",  "internal/",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (text_starts_with(name, prefixes[i]))
			return true;
	return false;
}

static uint32_t rank_of(const struct frame *frame)
{
	if (frame->class == FRAME_MARKER)
		return RANK_MARKER;
	if (frame->class == FRAME_KERNEL)
		return RANK_KERNEL;
	if (frame->class == FRAME_INTERPRETED)
		return RANK_NATIVE + origin_of(frame, NULL);
	return origin_is_common(frame) || is_linked_library(frame->function) ? RANK_LIBRARY :
									       RANK_NATIVE;
}

static struct own_location judge(const struct profile *profile, uint32_t id)
{
	const struct profile_location *location = profile_location(profile, id);
	struct own_location best = { 0, RANK_MARKER };
	struct frame frame = { .class = frame_class_of(profile, location), .binary = "" };

	for (size_t line = 0; line < location->nr_lines; line++) {
		uint32_t function = location->lines[line].function;

		frame.function = profile_frame_name(profile, location, line);
		frame.source =
			profile_string(profile, profile_function(profile, function)->filename);

		uint32_t rank = rank_of(&frame);

		if (!best.function || rank > best.rank)
			best = (struct own_location){ function, rank };
	}
	return best;
}

void own_frames_init(struct own_frames *own, const struct profile *profile)
{
	*own = (struct own_frames){ profile, xcalloc(interner_count(&profile->locations) + 1,
						     sizeof(*own->locations)) };
	for (uint32_t id = 1; id <= interner_count(&profile->mappings); id++) {
		const char *path = profile_string(profile, profile_mapping(profile, id)->filename);

		own->has_interpreted |= strcmp(path, PROFILE_JIT_MAPPING) == 0 ||
					text_starts_with(path, PROFILE_RUNTIME_PREFIX);
	}
}

void own_frames_fini(struct own_frames *own)
{
	free(TAKE(own->locations));
}

uint32_t own_frames_find(struct own_frames *own, const struct profile_sample *sample)
{
	uint32_t highest = RANK_NATIVE + (own->has_interpreted ? ORIGIN_APP : 0);
	struct own_location best = {};

	for (size_t i = 0; i < sample->nr_locations && best.rank < highest; i++) {
		struct own_location *at = &own->locations[sample->locations[i]];

		if (at->rank == RANK_UNSEEN)
			*at = judge(own->profile, sample->locations[i]);
		if (at->rank > best.rank)
			best = *at;
	}
	return best.function;
}

const char *own_frames_name(struct own_frames *own, const struct profile_sample *sample)
{
	uint32_t id = own_frames_find(own, sample);
	const struct profile_function *function = id ? profile_function(own->profile, id) : NULL;

	return function ? profile_string(own->profile, function->name ?: function->system_name) :
			  "[unknown]";
}
