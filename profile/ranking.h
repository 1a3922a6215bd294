/* A profile's functions, hottest first. */
#pragma once

#include "profile/frames.h"

struct ranking_row {
	struct frame frame;
	int64_t self;  /* of samples with this function at the leaf */
	int64_t total; /* of samples with it anywhere, each counted once */
};

struct ranking {
	struct frames frames;
	VEC(struct ranking_row) rows; /* by self, then by total, then by name */
	int64_t total;		      /* of the whole profile */
};

/* Ranks by the sample type at @type_index: see profile_find_type(). */
void ranking_init(struct ranking *ranking, const struct profile *profile, size_t type_index,
		  struct frame_view view);
void ranking_sort_by_total(struct ranking *ranking);
void ranking_fini(struct ranking *ranking);

static inline void cleanup_ranking(struct ranking *ranking)
{
	ranking_fini(ranking);
}
