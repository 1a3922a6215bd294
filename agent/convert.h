/* A closed window's rows, as the named and labelled samples of profiles. */
#pragma once

#include "agent/program_labels.h"
#include "agent/stats.h"
#include "discovery/discovery.h"
#include "runtimes/perfmap/jit.h"
#include "symbolizer/dictionary.h"

struct convert_options {
	struct dictionary *dictionary;
	uint32_t demangle_budget_ms;
	struct discovery *discovery; /* NULL for no labels but those of the process and thread */
	struct series_budget *series_budget;
	/* For the profiles together. Near it, the lightest stacks lose their callers. */
	uint64_t max_profile_bytes;
	bool faults_are_growth; /* they stand in for a heap profile */
	/* A later window will be added to the same profiles, and bring the in-use figures. */
	bool more_to_come;
};

extern const enum profile_kind convert_profile_kinds[NR_SAMPLE_KINDS];

/* Has the names of @window's generated code read. Convert it once @jit has done that. */
void convert_prepare(const struct window *window, struct jit *jit);
/* Adds to @profiles, which are by kind and may be NULL, and counts in @stats. */
void convert_window(struct window *window, const struct convert_options *options,
		    struct profile *const profiles[NR_PROFILE_KINDS], struct stats *stats);
/* Call it after the last window. In-use figures that nobody knows are left out, and not zero. */
void convert_finish_memory(struct profile *profile);
