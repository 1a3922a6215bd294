/*
 * Loads a range of the store in bounded time. Where its windows are too many to read, some are
 * chosen, each with a chance in proportion to its total, which the digests give. A chosen window is
 * scaled up to stand for those that were passed over. So the total is exact, a spike is not missed,
 * and each function's part is an unbiased estimate.
 */
#pragma once

#include "report/browse/visit.h"

struct estimate {
	size_t nr_read, nr_windows; /* it is exact if they are equal */
};

/* Fills the empty @out with one side of @visit, and adds to @estimate. */
MUST_CHECK int estimate_load(const struct visit *visit, enum side side, struct dataset *out,
			     struct estimate *estimate, struct error *err);
