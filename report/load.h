/* Reads what a selection names into a dataset, with one input in memory at a time. */
#pragma once

#include "profile/copier.h"
#include "report/dataset.h"
#include "report/selection.h"

/* A window of a store that is to be read, and the factor for its values that add up over time. */
struct load_pick {
	uint64_t id;
	double scale;
};

struct load_picks {
	struct load_pick *items;
	size_t len, cap;
};

static inline void cleanup_load_picks(struct load_picks *picks)
{
	vec_fini(picks);
}

struct load_options {
	const char *type; /* as for dataset_find(): profiles without it are left out. Or NULL. */
	bool with_slots;
	struct copier_edits edits; /* of labels */
	/*
	 * Optional: the other side of a diff. An input that both have is on neither, or is refused.
	 */
	const struct selection *other_side;
	const struct load_picks *picks; /* optional, in order of id: no other window is read */
};

/* Fills the empty @out. Damaged windows of a store are logged and left out. */
MUST_CHECK int load_dataset(const struct selection *selection, const struct load_options *options,
			    struct dataset *out, struct error *err);
/* The error for two sides of a diff that come to the same windows. */
MUST_CHECK int load_refuse_shared(uint64_t time_ns, uint64_t duration_ns, struct error *err);
