/* Which samples to read: from where, from when, and with what labels. */
#pragma once

#include "config/query.h"
#include "profile/profile.h"

struct label_test {
	char *key, *globs;
	bool negated;
	bool is_exact; /* globs is a value, whatever it holds */
};

struct selection {
	struct strings paths; /* files, state directories, or "-" */
	uint64_t since_ns, until_ns;
	VEC(struct label_test) tests;
	bool is_of_processes; /* it is a side of a diff that has labels of its own */
	bool is_lifetime;     /* it lasts only from the first sample that passes to the last */
};

/*
 * By @query's flags, and its arguments from @first_path on. Call selection_fini() whether or not
 * this succeeds.
 */
MUST_CHECK int selection_init(struct selection *selection, const struct query *query,
			      size_t first_path, uint64_t now_unix_ns, struct error *err);
/*
 * Narrows it to one side of a diff: a file, "FROM..TO", "LABEL=VALUE", or those two with a comma.
 */
MUST_CHECK int selection_narrow(struct selection *selection, const char *side, uint64_t now_unix_ns,
				struct error *err);
/* Narrows it to the samples whose label @key is @value itself. */
void selection_require(struct selection *selection, const char *key, const char *value);
void selection_fini(struct selection *selection);

bool selection_has_range(const struct selection *selection);
bool selection_overlaps(const struct selection *selection, uint64_t time_ns, uint64_t duration_ns);
/* @common holds for every sample, and overrides its own labels. */
bool selection_matches(const struct selection *selection, const struct labels *common,
		       const struct profile *profile, const struct profile_sample *sample);
/* The same for something that has only @labels. */
bool selection_matches_labels(const struct selection *selection, const struct labels *labels);
/* Whether @sample has every label that is tested. */
bool selection_can_judge(const struct selection *selection, const struct labels *common,
			 const struct profile *profile, const struct profile_sample *sample);
/* Whether they differ in nothing but their ranges of time. */
bool selection_differs_only_in_time(const struct selection *a, const struct selection *b);

static inline void cleanup_selection(struct selection *selection)
{
	selection_fini(selection);
}
