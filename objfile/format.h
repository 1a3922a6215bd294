/*
 * The bytes of an index: a header, then sections that each start at a multiple of ROWS_ALIGN.
 * Raise INDEX_VERSION whenever the same ELF file would give other bytes.
 */
#pragma once

#include "base/hash.h"
#include "bpf/rows.h"

#define INDEX_MAGIC UINT64_C(0x7864696c6f6d73) /* "smolidx" */
#define INDEX_VERSION 1
#define INDEX_MAX_BYTES (UINT64_C(1) << 30)
#define INDEX_MAX_BUILD_ID 64 /* bytes, before hex */
/* The checksum is chained over blocks of this size, so neither side holds the whole index. */
#define INDEX_BLOCK 65536

enum index_section {
	INDEX_ROWS,	/* the tables of bpf/rows.h */
	INDEX_GRANULES, /* struct index_extent within INDEX_ROWS, from first_granule on */
	INDEX_STRINGS,	/* each ends in a NUL, and the first is "" */
	INDEX_SYMBOLS,	/* struct index_symbol, ascending and disjoint */
	INDEX_EXPORTS,	/* struct index_export, by hash */
	NR_INDEX_SECTIONS,
};

struct index_extent {
	uint32_t offset, size;
};

struct index_symbol {
	uint32_t file_off, size;
	uint32_t name; /* within INDEX_STRINGS */
};

struct index_export {
	uint32_t hash, name, file_off;
};

struct index_header {
	uint64_t magic;
	uint32_t version, size;
	uint64_t checksum; /* of the blocks after the header, then of the header with 0 here */
	struct index_extent sections[NR_INDEX_SECTIONS];
	uint32_t first_granule;
	char build_id[2 * INDEX_MAX_BUILD_ID + 12];
};

_Static_assert(sizeof(struct index_header) == 208, "index_header layout changed");
_Static_assert(sizeof(struct index_header) % ROWS_ALIGN == 0, "sections would be misaligned");

static inline uint32_t index_name_hash(const char *name, size_t len)
{
	return (uint32_t)hash_bytes(name, len, 0);
}

static inline uint64_t index_final_checksum(struct index_header header, uint64_t of_blocks)
{
	header.checksum = 0;
	return hash_bytes(&header, sizeof(header), of_blocks);
}
