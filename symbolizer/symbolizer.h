/*
 * Addresses to the named locations of one profile. A location's address is its offset in its file,
 * so processes that share a file share its locations, and no profile gives away where anything was
 * loaded. For code with no name, see profile/unnamed.h.
 */
#pragma once

#include "base/map.h"
#include "process/mapping.h"
#include "profile/profile.h"
#include "symbolizer/demangle/demangler.h"

#define SYMBOLIZER_TRUNCATED "[truncated]"
#define SYMBOLIZER_GAP "[missing native frames]"

struct symbolizer_options {
	/* "function" or "function [module]"; NULL for an address with no name. */
	const char *(*kernel_name)(void *ctx, uint64_t addr);
	void *ctx;
	struct demangler *demangler;
	bool addresses_only; /* leave code in files for the profile's reader to name */
};

/* Remembers mappings by address, so it must not outlive any that it was given. */
struct symbolizer {
	struct symbolizer_options options;
	struct profile *profile;
	struct map mappings, locations, kernel_locations, expected;
};

struct symbolized {
	uint32_t location;
	bool named;
};

void symbolizer_init(struct symbolizer *symbolizer, const struct symbolizer_options *options,
		     struct profile *profile);
void symbolizer_fini(struct symbolizer *symbolizer);

/* Tells the demangler what symbolizer_user() will need. Run the demangler between the two. */
void symbolizer_expect(struct symbolizer *symbolizer, const struct mapping *mapping, uint64_t addr);

/* The profile's id for @mapping. The first one asked for is taken as the main program. */
uint32_t symbolizer_mapping(struct symbolizer *symbolizer, const struct mapping *mapping);
struct symbolized symbolizer_user(struct symbolizer *symbolizer, const struct mapping *mapping,
				  uint64_t addr);
/* Generated code, whose @name the caller has found. */
struct symbolized symbolizer_generated(struct symbolizer *symbolizer, const char *name);
/* A call in the interpreter @runtime. Its name is "" if it has none. */
struct symbolized symbolizer_interpreted(struct symbolizer *symbolizer, const char *runtime,
					 const struct index_frame *frame);
struct symbolized symbolizer_kernel(struct symbolizer *symbolizer, uint64_t addr);
/* A location that stands for no code, such as SYMBOLIZER_TRUNCATED. */
uint32_t symbolizer_marker(struct symbolizer *symbolizer, const char *name);

static inline void cleanup_symbolizer(struct symbolizer *symbolizer)
{
	symbolizer_fini(symbolizer);
}
