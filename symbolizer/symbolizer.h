/*
 * Names one frame, as a location in a profile. This is slow, so symbolizer/dictionary.h keeps the
 * results. A native location's address is its offset in its file, so processes that share a file
 * share its locations, and no profile gives away where anything was loaded. For code with no name,
 * see profile/unnamed.h.
 */
#pragma once

#include "profile/profile.h"
#include "symbolizer/demangle/demangler.h"
#include "symbolizer/frame.h"

struct symbolizer_options {
	/* "function" or "function [module]"; NULL for an address with no name. */
	const char *(*kernel_name)(void *ctx, uint64_t addr);
	void *ctx;
	struct demangler *demangler;
	bool addresses_only; /* leave code in files for the profile's reader to name */
};

struct symbolizer {
	struct symbolizer_options options;
	struct profile *profile;
	/* How much more of interpreters' line tables it may read. A program can make them huge. */
	uint64_t line_bytes_left;
};

struct symbolized {
	uint32_t location;
	bool named;
	bool may_change; /* the same frame may get another name later */
};

/* Tells the demangler what @frame needs. True if the demangler must run before it is named. */
bool symbolizer_expect(struct symbolizer *symbolizer, const struct typed_frame *frame);
struct symbolized symbolizer_name(struct symbolizer *symbolizer, const struct typed_frame *frame);
/* The profile's id for @mapping. */
uint32_t symbolizer_mapping(struct symbolizer *symbolizer, const struct mapping *mapping);
