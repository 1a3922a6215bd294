/* Turns the samples of those who ended a window's waits into labels for those waits. */
#pragma once

#include "agent/convert.h"

/* All zeroes is an empty one. */
struct wakers {
	struct map numbers; /* by reference: the index plus one */
	VEC(struct labels) labels;
};

/* Call it while the dictionary is not in use. */
void wakers_describe(struct wakers *wakers, const struct window *window,
		     const struct convert_options *options);
/* Adds to @out the labels for the wait @head, if its waker is known. */
void wakers_label(const struct wakers *wakers, const struct trace_head *head, struct labels *out);
void cleanup_wakers(struct wakers *wakers);
