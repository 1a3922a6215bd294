/* Tells an application's own code from its libraries, by the paths and names of its functions. */
#pragma once

#include "profile/frames.h"

/* @app is optional, and matches the application's files or, for generated code, its names. */
enum frame_origin origin_of(const struct frame *frame, const regex_t *app);
/* Whether all sorts of unrelated code call it: an allocator, a system library or the kernel. */
bool origin_is_common(const struct frame *frame);
