/* A file's unwind rows while they are gathered from their several sources. All zeroes is empty. */
#pragma once

#include "base/interner.h"
#include "indexer/elf/elf_file.h"
#include "indexer/elf/index_writer.h"

/* Where layers overlap, the earlier one wins. */
enum row_layer {
	LAYER_SIGRETURN, /* musl's generated CFI takes the trampoline for a plain function */
	LAYER_EH_FRAME,
	LAYER_ENTRY,
	LAYER_GO, /* Go's own .debug_frame knows no frame pointer, root or other stack */
	LAYER_DEBUG_FRAME,
	LAYER_PLT,
	LAYER_INFERRED,
	NR_ROW_LAYERS,
};

struct layer_row {
	uint32_t file_off;
	uint32_t rule; /* its id in `rules` plus one, or 0 for a gap */
};

struct row_table {
	struct interner rules;
	VEC(struct layer_row) layers[NR_ROW_LAYERS]; /* each ascends, and ends in a gap */
	VEC(struct index_extent) functions; /* the file offsets that each entry of CFI covers */
};

struct row_gap {
	uint32_t start, end;
};

struct row_gaps {
	struct row_gap *items;
	size_t len, cap;
};

/* Add in ascending order: the part of a range below the layer's end so far is dropped. */
void row_table_add(struct row_table *table, enum row_layer layer, uint32_t file_off, uint32_t size,
		   const struct unwind_rule *rule);
/* False if no layer covers @file_off. */
bool row_table_find(const struct row_table *table, uint32_t file_off, struct unwind_rule *rule);
/* Appends the ranges of file offsets that no layer covers, in ascending order. */
void row_table_gaps(const struct row_table *table, struct row_gaps *gaps);
/* Merges the layers into INDEX_ROWS and INDEX_GRANULES. */
void row_table_write(const struct row_table *table, const struct elf_file *elf,
		     struct index_writer *writer);
void row_table_fini(struct row_table *table);

static inline void cleanup_row_table(struct row_table *table)
{
	row_table_fini(table);
}
