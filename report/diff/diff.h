/* What changed between two datasets. */
#pragma once

#include "report/diff/pairing.h"
#include "report/sheet.h"

enum diff_basis {
	DIFF_BY_DURATION,
	DIFF_BY_PROCESS_TIME,
	DIFF_BY_TOTAL,
};

struct diff {
	const struct dataset *sides;
	struct measure measures[NR_SIDES];
	double scale; /* of what was before */
	enum diff_basis basis;
	bool pairs;
	struct stacks stacks;		   /* a renamed function has its new name on both sides */
	struct function_change *functions; /* by frame */
};

/* Borrows the two @sides. Call diff_fini() whether or not this succeeds. */
MUST_CHECK int diff_init(struct diff *diff, const struct dataset *sides, const struct query *query,
			 enum frame_mode mode, struct error *err);
/* Gives the stacks all their frames, for a page that has its own switch. Call it last. */
void diff_restack_whole(struct diff *diff);
void diff_fini(struct diff *diff);
/* How long @side ran: its process time if both have that, else its duration; 0 if unknown. */
double diff_time_ns(const struct diff *diff, enum side side);

/* Adds the functions and the stacks that changed. */
void diff_describe(const struct diff *diff, struct sheet *sheet);
/* Adds a table of the functions @ids. */
void diff_list(const struct diff *diff, const struct frame_stack *ids, const char *key,
	       const char *title, struct sheet *sheet);
/*
 * Charges each stack to its innermost function that is set in @candidates, passing over allocators
 * and the system where it can. Returns the sums by frame, which the caller frees.
 */
MUST_CHECK struct amounts *diff_attribute(const struct diff *diff, const bool *candidates);

static inline void cleanup_diff(struct diff *diff)
{
	diff_fini(diff);
}
