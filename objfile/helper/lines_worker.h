/* A worker's second stage: the index of a file's DWARF, which may have to be downloaded first. */
#pragma once

#include "objfile/helper/debug_files.h"
#include "objfile/helper/index_build.h"

/* In each of these, @identity is what debug_files_identity() gave for @files. */

/* Whether lines_worker_build() has anything to try. */
bool lines_worker_has_hope(const struct debug_files *files);
/* For the first stage: a descriptor of the index if it is cached or quick to build, or -1. */
MUST_CHECK int lines_worker_at_once(struct worker *worker, const struct debug_files *files,
				    struct file_identity identity);
/* A descriptor of the index; -ENODATA if there is no DWARF to be had. Adds downloads to @files. */
MUST_CHECK int lines_worker_build(struct worker *worker, struct debug_files *files,
				  struct file_identity identity, struct error *err);
