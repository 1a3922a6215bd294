/* Reads what source_table.h wrote. No bytes in it can lead out of bounds, or into a loop. */
#pragma once

#include "base/reader.h"
#include "objfile/index/format.h"
#include "objfile/index/index.h"

struct source_view {
	struct reader records; /* INDEX_SOURCE */
	const struct index_source_block *blocks;
	size_t nr_blocks;
};

/*
 * As index_frames(), but any name may be "". Of more than @max frames, the innermost are kept, and
 * the function itself.
 */
size_t source_lookup(struct source_view view, uint64_t file_off, struct index_frame *out,
		     size_t max);
