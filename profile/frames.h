/*
 * A profile's stacks as people see them: by function, with inlined ones as frames of their own.
 *
 * A function is its name and its source file, or its binary where the source is unknown. A table of
 * frames numbers the functions of one or more profiles from 0. Give it every profile with
 * frames_add(), call frames_settle(), and then read each profile's stacks through a frame_map.
 */
#pragma once

#include <regex.h>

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

/* Whose code it is, in a stack that has interpreted frames. The highest in a stack is shown. */
enum frame_origin {
	ORIGIN_RUNTIME,	 /* the interpreter, native libraries and the kernel */
	ORIGIN_STANDARD, /* the language's own library */
	ORIGIN_PACKAGE,	 /* installed packages */
	ORIGIN_APP,
	ORIGIN_REMARK, /* a marker that is always shown, and outranks nothing */
};

/* Which frames a stack keeps. The others count towards the nearest caller that is kept. */
enum frame_mode {
	FRAMES_AUTO, /* as FRAMES_APP in a stack that has interpreted frames, else all */
	FRAMES_APP,
	FRAMES_ALL,
};

extern const char *const frame_mode_names[];

struct frame_view {
	enum frame_mode mode;
	const regex_t *app; /* optional: the files of the application, in place of our guess */
};

/* Pass its strings through text_escape() to show them. */
struct frame {
	const char *name; /* "handle", or "handle (orders.py)" if another function is called that */
	enum frame_class class;
	enum frame_origin origin;
	const char *function;	     /* the name alone */
	const char *source, *binary; /* "" if unknown */
	const char *was;	     /* in a diff, the name that it had before; or NULL */
};

struct frame_line {
	const char *source;
	uint32_t frame, number; /* the number is 0 if unknown */
};

struct frame_stack {
	uint32_t *items;
	size_t len, cap;
};

/* A function as one binary has it. Several sites may turn out to be one frame. */
struct frame_site {
	uint32_t name, source, binary, build_id; /* in frames.strings */
	enum frame_class class;
	unsigned int sides; /* a bit for each side of a diff that has it */
	uint64_t low, high; /* the addresses at which it was seen, other than inlined */
	uint32_t frame;
};

/* One profile's locations. Each has a run of entries, the outermost function first. */
struct frame_input {
	const struct profile *profile;
	unsigned int side;
	uint32_t *starts; /* of the runs, by location id */
	struct frame_stack sites, ids;
};

/* All zeroes is an empty one. */
struct frames {
	struct frame_view view;
	/*
	 * For a diff. It changes a name in place, to one that other builds share and is no longer.
	 */
	void (*simplify)(char *name);

	VEC(struct frame) all;
	bool has_interpreted;
	VEC(struct frame_line) lines; /* see frame_map_track_lines() */

	struct interner strings, site_keys, line_keys;
	VEC(struct frame_site) sites;
	VEC(struct frame_input) inputs;
};

struct frame_map {
	struct frames *frames;
	const struct frame_input *input;
	struct frame_stack stack;
	struct frame_stack line_ids, lines;
};

enum frame_class frame_class_of(const struct profile *profile,
				const struct profile_location *location);

/* Borrows @profile. @side is 0, or 1 for the second side of a diff. */
void frames_add(struct frames *frames, const struct profile *profile, unsigned int side);
void frames_settle(struct frames *frames);
void frames_fini(struct frames *frames);
/* Whether the view can leave any frame out. */
bool frames_are_charged(const struct frames *frames);
/* Whether the view keeps the frame @id wherever it is, so that its figures there are whole. */
bool frames_always_show(const struct frames *frames, uint32_t id);

/* If @frames is empty, it becomes the table of @profile alone. */
void frame_map_init(struct frame_map *map, struct frames *frames, const struct profile *profile);
/* From now on, frame_map_stack() also fills map->lines, with indexes in frames.lines. */
void frame_map_track_lines(struct frame_map *map);
void frame_map_fini(struct frame_map *map);
/* In the view, from the root to the leaf, and never empty. It is valid until the next call. */
const struct frame_stack *frame_map_stack(struct frame_map *map,
					  const struct profile_sample *sample);

static inline const char *frames_string(const struct frames *frames, uint32_t id)
{
	return interner_get(&frames->strings, id);
}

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
