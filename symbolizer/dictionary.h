/*
 * The names of frames, kept from one window to the next. A frame is named once, into a profile of
 * the dictionary's own that has no samples. After that, it costs one lookup each time that it
 * appears, and one copy for each profile that it appears in. When the dictionary outgrows its
 * share of memory, it starts afresh.
 */
#pragma once

#include "symbolizer/symbolizer.h"

struct dictionary;

MUST_CHECK struct dictionary *dictionary_new(const struct symbolizer_options *options);
void dictionary_free(struct dictionary *dictionary); /* accepts NULL */

/* Locations go into @profile until dictionary_end(). Frames' mappings must live that long. */
void dictionary_begin(struct dictionary *dictionary, struct profile *profile);
void dictionary_end(struct dictionary *dictionary);

/* Copies @mapping to the profile. pprof takes the first that it has for the main program's. */
void dictionary_add_mapping(struct dictionary *dictionary, const struct mapping *mapping);
/* The frame's location in the profile. False if the frame has not been named yet. */
bool dictionary_find(struct dictionary *dictionary, const struct typed_frame *frame,
		     struct symbolized *out);
/* For a frame that is not known. True if dictionary_demangle() should come before it is added. */
bool dictionary_expect(struct dictionary *dictionary, const struct typed_frame *frame);
void dictionary_demangle(struct dictionary *dictionary, uint32_t budget_ms);
/* Names a frame that dictionary_find() did not know. */
struct symbolized dictionary_add(struct dictionary *dictionary, const struct typed_frame *frame);
