/* Changes to a dataset's stacks. Each replaces the profiles that it changes. */
#pragma once

#include "config/query.h"
#include "report/dataset.h"

/* C++, Rust and Swift names that their producer left mangled. */
void filter_demangle(struct dataset *dataset);
/* --focus, --ignore and the hiding of frames. It fails for a pattern that is malformed. */
MUST_CHECK int filter_stacks(struct dataset *dataset, const struct query *query, struct error *err);
