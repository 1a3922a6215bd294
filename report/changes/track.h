/* A trend laid out for finding changes: a point for every window in which its value is known. */
#pragma once

#include "report/changes/changes.h"
#include "report/changes/steps.h"

struct track_point {
	struct trend_point of; /* with a total of 0 where the service had no samples */
	double weight;	       /* seconds, or 1 for a snapshot */
};

struct track {
	const struct trends *trends;
	const struct trend *trend;
	VEC(struct track_point) points;
};

/* Says what @step is, in the points of @track. False if it is only a function's new name. */
bool track_explain(const struct track *track, const struct step *step, enum steps_kind kind,
		   struct change *out);
