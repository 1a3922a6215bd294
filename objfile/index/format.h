/*
 * The bytes of an index: a header, then sections that each start at a multiple of ROWS_ALIGN.
 * Raise INDEX_VERSION whenever the same ELF file would give other bytes.
 */
#pragma once

#include "base/hash.h"
#include "bpf/abi/rows.h"

#define INDEX_MAGIC UINT64_C(0x7864696c6f6d73) /* "smolidx" */
#define INDEX_VERSION 16
#define INDEX_MAX_BYTES (UINT64_C(1) << 30)
#define INDEX_MAX_BUILD_ID 64 /* bytes, before hex */
/* The checksum is chained over blocks of this size, so neither side holds the whole index. */
#define INDEX_BLOCK 65536

enum index_section {
	INDEX_ROWS,	     /* the tables of bpf/abi/rows.h */
	INDEX_GRANULES,	     /* struct index_extent within INDEX_ROWS, from first_granule on */
	INDEX_STRINGS,	     /* each ends in a NUL, and the first is "" */
	INDEX_SYMBOLS,	     /* struct index_symbol, ascending and disjoint */
	INDEX_EXPORTS,	     /* struct index_export, by hash */
	INDEX_SOURCE,	     /* strings, scopes and rows, as below; or empty */
	INDEX_SOURCE_BLOCKS, /* struct index_source_block, ascending */
	INDEX_GO_RUNTIME,    /* one struct index_go_runtime, or empty */
	INDEX_RUNTIME,	     /* one struct index_runtime, or empty */
	INDEX_LABELS,	     /* one struct index_labels, or empty */
	INDEX_BOUNDS,	     /* struct index_code, ascending: functions that have no symbol */
	INDEX_IL_LINES,	     /* struct index_il_line, ascending; only an assembly has any */
	NR_INDEX_SECTIONS,
};

struct index_extent {
	uint32_t offset, size;
};

struct index_symbol {
	uint32_t file_off, size;
	uint32_t name; /* within INDEX_STRINGS */
};

/* It holds until the method's next. */
struct index_il_line {
	uint32_t method, offset;
	uint32_t file; /* within INDEX_STRINGS */
	uint32_t line;
};

struct index_export {
	uint32_t hash, name, file_off;
};

/*
 * INDEX_SOURCE is a mix of three kinds of record, each known by its offset; 0 stands for none.
 * Numbers are ULEB128, and changes are zigzag-coded.
 *
 *   string  bytes, NUL
 *   scope   name, first line, distance back to its parent or 0, [call file and line: if not 0]
 *   row     size and flags, [change of scope], [change of file], change of line
 *
 * A block is a run of rows for adjoining code. Its first row changes from all zeroes.
 */
#define SOURCE_ROW_NEW_SCOPE 1
#define SOURCE_ROW_NEW_FILE 2
#define SOURCE_ROW_FLAG_BITS 2
#define SOURCE_ROW_MAX_SIZE (UINT32_MAX >> SOURCE_ROW_FLAG_BITS)
#define SOURCE_BLOCK_MAX_ROWS 64

struct index_source_block {
	uint32_t file_off, size;
	uint32_t rows; /* within INDEX_SOURCE */
};

/* A row once it is decoded. */
struct index_source_row {
	uint32_t size, scope, file, line;
};

struct index_header {
	uint64_t magic;
	uint32_t version, size;
	uint64_t checksum; /* of the blocks after the header, then of the header with 0 here */
	struct index_extent sections[NR_INDEX_SECTIONS];
	uint32_t first_granule;
	char build_id[2 * INDEX_MAX_BUILD_ID + 4];
};

_Static_assert(sizeof(struct index_header) == 256, "index_header layout changed");
_Static_assert(sizeof(struct index_header) % ROWS_ALIGN == 0, "sections would be misaligned");

static inline uint32_t index_name_hash(const char *name, size_t len)
{
	return (uint32_t)hash_bytes(name, len, 0);
}

static inline uint32_t index_zigzag(uint32_t change)
{
	return change << 1 ^ -(change >> 31);
}

static inline uint32_t index_unzigzag(uint32_t coded)
{
	return coded >> 1 ^ -(coded & 1);
}

static inline uint64_t index_final_checksum(struct index_header header, uint64_t of_blocks)
{
	header.checksum = 0;
	return hash_bytes(&header, sizeof(header), of_blocks);
}
