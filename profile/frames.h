/* A profile's stacks as people see them: by function, with inlined ones as frames of their own. */
#pragma once

#include "profile/profile.h"

enum frame_class {
	FRAME_NATIVE,
	FRAME_SYSTEM, /* in one of the system's libraries */
	FRAME_KERNEL,
	FRAME_INTERPRETED, /* or compiled just in time */
	FRAME_MARKER,	   /* no code, but a remark such as [truncated] */
	NR_FRAME_CLASSES,
};

extern const char *const frame_class_names[NR_FRAME_CLASSES];

struct frame {
	const char *name; /* pass it through text_escape() to show it */
	enum frame_class class;
};

/* Numbers functions from 0, by name and by whether they are the kernel's. Profiles may share one.
 */
struct frames {
	struct interner names;
	VEC(struct frame) all;
	/* Optional. Changes a name in place, to one that is no longer. */
	void (*simplify)(char *name);
};

struct frame_stack {
	uint32_t *items;
	size_t len, cap;
};

/* One profile's locations, as frames. */
struct frame_map {
	struct frames *frames;
	uint32_t *starts; /* in @ids, by location id */
	struct frame_stack ids;
	struct frame_stack stack;
};

enum frame_class frame_class_of(const struct profile *profile,
				const struct profile_location *location);
void frames_fini(struct frames *frames);

void frame_map_init(struct frame_map *map, struct frames *frames, const struct profile *profile);
void frame_map_fini(struct frame_map *map);
/* From the root to the leaf, and never empty. It is valid until the next call. */
const struct frame_stack *frame_map_stack(struct frame_map *map,
					  const struct profile_sample *sample);

static inline void cleanup_frames(struct frames *frames)
{
	frames_fini(frames);
}

static inline void cleanup_frame_map(struct frame_map *map)
{
	frame_map_fini(map);
}

static inline void cleanup_frame_stack(struct frame_stack *stack)
{
	vec_fini(stack);
}
