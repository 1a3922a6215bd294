/* The files that those commands write. */
#pragma once

#include "config/query.h"
#include "report/dataset.h"

/* Fails now for an output that could not be written later. */
MUST_CHECK int offline_check_output(const struct query *query, struct error *err);
MUST_CHECK int offline_write(const char *path, const struct bytes *content, struct error *err);
/* One file, or one for each kind and each value of --split-by where the format needs that. */
MUST_CHECK int offline_write_dataset(const struct query *query, const struct dataset *dataset,
				     const char *title, struct error *err);
