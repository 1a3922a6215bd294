/* Changes to a dataset's stacks. Each replaces the profiles that it changes. */
#pragma once

#include "config/query.h"
#include "report/dataset.h"

/* C++, Rust and Swift names that their producer left mangled. */
void filter_demangle(struct dataset *dataset);
void filter_drop_build_ids(struct dataset *dataset);
/*
 * --focus, --ignore and the hiding of frames, for one dataset or the two of a diff. With a @count
 * of 0, it only checks the patterns.
 */
MUST_CHECK int filter_stacks(struct dataset *datasets, size_t count, const struct query *query,
			     struct error *err);
/* --frames and --app, which change no profile. */
MUST_CHECK int filter_set_view(struct dataset *dataset, const struct query *query,
			       struct error *err);
