/*
 * Where things are in ECMA-335 metadata (partition II, chapters 22 and 24), the format of both an
 * assembly's names and a portable PDB. Only the two headers are read here, so the rest may be in a
 * file or in another process. Every offset counts from the metadata's root.
 */
#pragma once

#include "base/reader.h"

#define METADATA_MAX_HEADER 512 /* bytes, of the root or of the tables' stream */
#define METADATA_NR_TABLES 0x32

enum metadata_table {
	METADATA_TYPES = 0x02,
	METADATA_METHOD_POINTERS = 0x05,
	METADATA_METHODS = 0x06,
	METADATA_NESTED = 0x29,
	METADATA_DOCUMENTS = 0x30,
	METADATA_METHOD_LINES = 0x31,
};

struct metadata_extent {
	uint64_t offset;
	uint32_t size;
};

struct metadata {
	struct metadata_extent tables, strings, blobs, pdb;
	uint8_t heap_sizes;
	uint32_t nr_rows[METADATA_NR_TABLES];
	struct metadata_extent first_rows[METADATA_NR_TABLES];
};

/* Finds the streams. Then call metadata_read_tables() with the start of `tables`. */
bool metadata_read_root(struct reader root, struct metadata *out);
bool metadata_read_tables(struct reader head, struct metadata *metadata);
/* Rows count from 1. The size is 0 if there is no such row, and otherwise 2 or 4. */
struct metadata_extent metadata_cell(const struct metadata *metadata, enum metadata_table table,
				     uint32_t row, unsigned int column);
