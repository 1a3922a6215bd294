/* What changed between two datasets. */
#pragma once

#include "report/sheet.h"

struct function_change {
	uint32_t frame;
	uint32_t was; /* one more than the frame that it was renamed from, or 0 */
	struct amounts self, total;
};

struct diff {
	const struct dataset *sides[NR_SIDES];
	struct measure measures[NR_SIDES];
	double scale; /* of what was before */
	bool scaled_by_total;
	struct stacks stacks;
	uint32_t *was;			       /* see pairing_run() */
	VEC(struct function_change) functions; /* by frame */
};

/* @type is as for dataset_find(). Call diff_fini() whether or not this succeeds. */
MUST_CHECK int diff_init(struct diff *diff, const struct dataset *before,
			 const struct dataset *after, const char *type, bool normalize,
			 struct error *err);
void diff_fini(struct diff *diff);
/* Adds the functions and the stacks that changed. */
void diff_describe(const struct diff *diff, struct sheet *sheet);
/* Adds those that grew by over @share of the total before, and returns whether there are any. */
bool diff_gate(const struct diff *diff, double share, struct sheet *sheet);

static inline void cleanup_diff(struct diff *diff)
{
	diff_fini(diff);
}
