/* --depth and --min-count, which leave fewer stacks to read and to compare. */
#pragma once

#include "config/query.h"
#include "report/dataset.h"

/* For one dataset or the two of a diff. It replaces their profiles. */
void trim_stacks(struct dataset *datasets, size_t count, const struct query *query);
