/*
 * Adds up profiles from different times. Values that flow are summed. Snapshots, such as bytes in
 * use, are each owner's latest: see merger_owner_keys().
 */
#pragma once

#include "base/error.h"
#include "profile/copier.h"

struct merger;

struct merger_input {
	const struct profile *profile;
	struct copier_edits edits;
	/* Optional. It is asked once for each set of labels. */
	bool (*wants)(void *ctx, const struct profile *profile,
		      const struct profile_sample *sample);
	void *ctx;
	/*
	 * A daemon's window has every process of a service, and so outdates those that it replaced.
	 */
	bool is_window;
};

MUST_CHECK struct merger *merger_new(void);
void merger_free(struct merger *merger); /* accepts NULL */

/* Fails, naming both, if the input's types differ from those added before. */
MUST_CHECK int merger_add(struct merger *merger, const struct merger_input *input,
			  struct error *err);
/* What has been added so far, without its snapshots; NULL before the first. */
const struct profile *merger_peek(const struct merger *merger);
/* The caller frees it. Nothing more may be added. */
MUST_CHECK struct profile *merger_finish(struct merger *merger);

/*
 * The labels that tell one snapshot's owner from another, with a NULL at the end. A sample that
 * lacks the first has no owner that we know of, and is summed.
 */
const char *const *merger_owner_keys(bool is_window);
/* Of the values that @sample has for those labels. */
uint64_t merger_owner_hash(const struct profile *profile, const struct profile_sample *sample,
			   bool is_window, uint64_t seed);
