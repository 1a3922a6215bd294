/* Streams an index to a file, one section after another. The first failure sticks. */
#pragma once

#include "base/error.h"
#include "objfile/index/format.h"

struct index_writer {
	struct index_header header; /* the caller fills in first_granule and build_id */
	int fd, code;
	enum index_section section;
	uint64_t limit, checksum;
	size_t buffered;
	uint8_t block[INDEX_BLOCK];
};

/* Borrows @fd. Writing more than @limit bytes fails. Release it with free(). */
MUST_CHECK struct index_writer *index_writer_new(int fd, uint64_t limit);
void index_writer_begin(struct index_writer *writer, enum index_section section);
/* Appends to the current section, and returns where in it the data went. */
uint32_t index_writer_put(struct index_writer *writer, const void *data, size_t len);
/* Pads the current section to a multiple of ROWS_ALIGN, and returns its size. */
uint32_t index_writer_align(struct index_writer *writer);
MUST_CHECK int index_writer_finish(struct index_writer *writer, struct error *err);
