/* Turns the samples of a window's dying processes into incidents. */
#pragma once

#include "agent/convert.h"
#include "store/incident.h"

/*
 * Appends to @out, in order of time. @heap is the window's memory profile, or NULL. Call it while
 * the dictionary is not in use.
 */
void deaths_describe(const struct window *window, const struct convert_options *options,
		     const struct profile *heap, struct incidents *out);
